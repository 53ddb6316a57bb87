#include "policy/review/content.h"

#include <array>
#include <cstdio>

#include "base/file.h"
#include "base/path.h"
#include "base/random.h"
#include "policy/rules/files.h"

namespace cordon {
namespace {

using Kind = Content::Kind;

Fd open_parent(const std::string& path) {
  return Fd(open_without_links(AT_FDCWD, std::string(parent_path(path)).c_str(), O_PATH | O_DIRECTORY));
}

bool write_fresh(int directory, const std::string& name, const Content& content, const timespec* modified) {
  if (content.is(Kind::symlink)) return ::symlinkat(content.bytes.c_str(), directory, name.c_str()) == 0;
  const Fd file = open_at(directory, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (!file || !write_all(file.get(), content.bytes) || ::fchmod(file.get(), content.mode) != 0) return false;
  return modified == nullptr || ::futimens(file.get(), std::array{*modified, *modified}.data()) == 0;
}

}  // namespace

Content read_content(int fd, std::size_t limit) {
  const auto status = status_of(fd);
  if (!status || !S_ISREG(status->st_mode) || ::lseek(fd, 0, SEEK_SET) != 0) return {Kind::unknown};
  auto bytes = static_cast<std::size_t>(status->st_size) > limit ? std::nullopt : read_all(fd, limit);
  return bytes ? Content::file(std::move(*bytes), status->st_mode) : Content{Kind::unknown};
}

Content read_content(const std::string& path, std::size_t limit) {
  const Fd parent = open_parent(path);
  const std::string name(base_name(path));
  const auto status = parent ? link_status_of(name, parent.get()) : std::nullopt;
  if (!status) return {errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? Kind::absent : Kind::unknown};
  if (S_ISDIR(status->st_mode)) return {Kind::directory};
  if (S_ISLNK(status->st_mode)) return {Kind::symlink, read_link(name, parent.get()).value_or("")};
  if (!S_ISREG(status->st_mode)) return {Kind::unknown};
  return read_content(open_at(parent.get(), name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK).get(), limit);
}

bool put_content(int directory, const std::string& name, const Content& content, const timespec* modified) {
  if (content.is(Kind::absent)) return ::unlinkat(directory, name.c_str(), 0) == 0 || errno == ENOENT;
  errno = EINVAL;
  if (!content.is(Kind::file) && !content.is(Kind::symlink)) return false;
  const std::string fresh = std::string(kFreshPrefix) + random_hex(8);
  if (write_fresh(directory, fresh, content, modified) &&
      ::renameat(directory, fresh.c_str(), directory, name.c_str()) == 0) {
    return true;
  }
  const int error = errno;
  ::unlinkat(directory, fresh.c_str(), 0);
  errno = error;
  return false;
}

bool put_content(const std::string& path, const Content& content) {
  Fd parent = open_parent(path);
  if (!parent && errno == ENOENT && content.is(Kind::absent)) return true;
  // git and installers remove and make directories as they go.
  for (std::size_t end = path.find('/', 1); !parent && end != std::string::npos; end = path.find('/', end + 1)) {
    const std::string directory = path.substr(0, end);
    const std::string name(base_name(directory));
    if (const Fd above = open_parent(directory)) ::mkdirat(above.get(), name.c_str(), 0755);
    parent = open_parent(path);
  }
  return parent && put_content(parent.get(), std::string(base_name(path)), content);
}

std::string escape_git_pattern(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped.append(contains("*?[\\ ", {&c, 1}) ? "\\" : "").push_back(c == '\n' ? '?' : c);
  return escaped;
}

void set_excluded(const std::string& common_dir, std::string_view relative_path, bool excluded) {
  const std::string path = common_dir + "/info/exclude";
  const std::string lines = "\n# until `cordon review`\n/" + escape_git_pattern(relative_path) + "\n";
  Content list = read_content(path);
  if (list.is(Kind::absent)) list = Content::file("", 0644);
  const std::size_t at = list.bytes.find(lines);
  if (!list.is(Kind::file) || (at != std::string::npos) == excluded) return;
  if (excluded) list.bytes += lines;
  if (!excluded) list.bytes.replace(at, lines.size(), at == 0 || list.bytes[at - 1] == '\n' ? "" : "\n");
  put_content(path, list);
}

}  // namespace cordon
