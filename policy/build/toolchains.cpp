#include "policy/build/toolchains.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"

namespace cordon {
namespace {

constexpr std::array kPrefixParts{"bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg"};
// Not for ~/.local, whose share/ is where applications keep the user's data.
constexpr std::array kOwnPrefixParts{"share",        "versions",        "conf",      "boot",
                                     "init.d",       "jmods",           "release",   "ssl/cacert.pem",
                                     "ssl/cert.pem", "ssl/openssl.cnf", "conda-meta"};
constexpr std::array kGoRootParts{"pkg", "src", "api", "go.env", "VERSION"};
// Launchers that link elsewhere are followed only in small directories, so that start-up stays flat.
constexpr std::size_t kMostLaunchers = 512;

bool is_system(std::string_view path) {
  return is_within(path, "/usr") || is_within(path, "/bin") || is_within(path, "/sbin");
}

class Installations {
 public:
  Installations(const HostEnv& host, const Writable& writable) : host_(host), writable_(writable) {}

  std::optional<std::string> trusted(const std::string& path) const {
    if (!path.starts_with('/')) return std::nullopt;
    CanonicalPath traced = trace_path(path);
    if (traced.loops || std::ranges::any_of(traced.links, writable_) || writable_(traced.path)) return std::nullopt;
    if (is_system(traced.path) || is_within(host_.home, traced.path)) return std::nullopt;
    return std::move(traced.path);
  }

  void add_program(const std::string& program) {
    const auto path = trusted(program);
    if (!path || !is_executable_file(*path)) return;
    paths.insert(*path);
    add_surroundings(std::string(parent_path(*path)));
  }

  void add_directory(const std::string& directory) {
    const auto path = is_directory(directory) ? trusted(directory) : std::nullopt;
    if (!path || !listed_.insert(*path).second) return;
    paths.insert(*path);
    add_surroundings(*path);
    const Strings names = launchers_seen_ < kMostLaunchers ? list_directory(*path) : Strings{};
    if ((launchers_seen_ += names.size()) > kMostLaunchers) return;
    for (const std::string& name : names) {
      const auto target = read_link(join_path(*path, name));
      if (target && contains(*target, "/")) add_program(join_path(*path, name));
    }
  }

  std::set<std::string> paths;

 private:
  void add_surroundings(const std::string& directory) {
    if (!surrounded_.insert(directory).second) return;
    // The outermost node_modules, since a launcher's real program may be a sibling package.
    if (const std::size_t at = (directory + "/").find("/node_modules/"); at != std::string::npos) {
      paths.insert(directory.substr(0, at) + "/node_modules");
      return;
    }
    const std::string_view name = base_name(directory);
    const std::string prefix(parent_path(directory));
    if ((name != "bin" && name != "sbin" && name != "shims" && name != "libexec") || is_within(host_.home, prefix))
      return;
    add_parts(prefix, kPrefixParts);
    if (prefix != host_.home + "/.local") add_parts(prefix, kOwnPrefixParts);
    if (exists(prefix + "/pkg/tool")) add_parts(prefix, kGoRootParts);
  }

  void add_parts(const std::string& prefix, const auto& parts) {
    for (const char* part : parts) {
      const std::string path = join_path(prefix, part);
      if (const auto resolved = exists(path) ? trusted(path) : std::nullopt) paths.insert(*resolved);
    }
  }

  const HostEnv& host_;
  const Writable& writable_;
  std::set<std::string> listed_;
  std::set<std::string> surrounded_;
  std::size_t launchers_seen_ = 0;
};

}  // namespace

std::string find_command(const std::string& name, const std::string& search_path, const std::string& cwd) {
  std::optional<std::string> unusable;
  const bool searched = !contains(name, "/");
  const std::string directories = !searched ? "." : search_path.empty() ? "/usr/local/bin:/usr/bin:/bin" : search_path;
  for (const std::string& directory : split(name.empty() ? "" : directories, ':')) {
    std::string candidate = join_path(directory == "." ? cwd : join_path(cwd, directory), name);
    if (is_executable_file(candidate)) return candidate;
    if (!unusable && status_of(candidate) && !(searched && is_directory(candidate))) unusable = candidate;
  }
  if (unusable) throw Error("not-executable", *unusable + " is not an executable file", "check its mode", kExitDenied);
  throw Error("command-not-found", shell_word(name) + " was not found", "check the name and PATH", kExitNotFound);
}

Strings path_toolchains(const HostEnv& host, const Writable& writable) {
  Installations installations(host, writable);
  for (const std::string& directory : split(host.get("PATH"), ':')) {
    if (!is_system(directory)) installations.add_directory(directory);
  }
  return {installations.paths.begin(), installations.paths.end()};
}

Strings program_installation(const std::string& program, const HostEnv& host, const Writable& writable) {
  Installations installations(host, writable);
  installations.add_program(program);
  if (installations.trusted(program)) {
    for (const std::string& interpreter : script_interpreters(program, host.get("PATH"))) {
      installations.add_program(interpreter);
    }
  }
  return {installations.paths.begin(), installations.paths.end()};
}

std::optional<std::string> elf_interpreter(const std::string& program) {
  const Fd file = open_path(program, O_RDONLY | O_NONBLOCK);
  const auto read_at = [&](auto& into, std::uint64_t offset) {
    return ::pread(file.get(), &into, sizeof into, static_cast<off_t>(offset)) == sizeof into;
  };
  Elf64_Ehdr header{};
  if (!read_at(header, 0) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return std::nullopt;
  Elf64_Phdr segment{};
  for (std::uint64_t i = 0; i < header.e_phnum && read_at(segment, header.e_phoff + i * sizeof segment); ++i) {
    std::array<char, 256> name{};
    if (segment.p_type == PT_INTERP && read_at(name, segment.p_offset))
      return std::string(name.data(), ::strnlen(name.data(), name.size()));
  }
  return std::nullopt;
}

Strings script_interpreters(const std::string& script, const std::string& search_path) {
  std::array<char, 256> start{};
  const Fd file = open_path(script, O_RDONLY | O_NONBLOCK);
  if (::read(file.get(), start.data(), start.size() - 1) < 3 || start[0] != '#' || start[1] != '!') return {};
  std::string line = start.data() + 2;
  std::ranges::replace(line, '\t', ' ');
  const Strings words = split(line.substr(0, line.find_first_of("\r\n")), ' ');
  if (words.empty()) return {};
  Strings programs{words[0]};
  const auto is_name = [](const std::string& word) { return !word.starts_with('-') && !contains(word, "="); };
  const auto name = std::find_if(words.begin() + 1, words.end(), is_name);
  if (base_name(words[0]) == "env" && name != words.end()) {
    const auto found = find_trusted_program(*name, search_path, [](const std::string&) { return false; });
    if (found) programs.push_back(*found);
  }
  return programs;
}

}  // namespace cordon
