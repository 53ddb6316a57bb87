#include "base/path.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.h"
#include "base/file.h"

namespace cordon {

std::string join_path(std::string_view directory, std::string_view name) {
  if (name.starts_with('/')) return std::string(name);
  std::string result;
  result.reserve(directory.size() + name.size() + 1);
  result += directory;
  if (!name.empty() && !directory.ends_with('/')) result += '/';
  return result += name;
}

std::string_view parent_path(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return path.substr(0, slash == 0 ? 1 : slash);
}

std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

std::string lexical_path(std::string_view path) {
  std::string result;
  result.reserve(path.size() + 1);
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (name == "..") {
      if (!result.empty()) result.resize(result.rfind('/'));
    } else if (!name.empty() && name != ".") {
      (result += '/') += name;
    }
  }
  if (result.empty()) result += '/';
  return result;
}

CanonicalPath trace_path(std::string_view path) {
  constexpr std::size_t kMostLinks = 40;
  CanonicalPath result{.path = "/"};
  Strings pending;  // next component last
  const auto push = [&pending](std::string_view text) {
    const Strings names = split(text, '/');
    pending.insert(pending.end(), names.rbegin(), names.rend());
  };
  push(path);
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (name == ".") continue;
    if (name == "..") {
      result.path.resize(parent_path(result.path).size());
      continue;
    }
    std::string next = join_path(result.path, name);
    const std::optional<std::string> target = read_link(next);
    if (!target) {
      result.path = std::move(next);
      continue;
    }
    if (result.links.size() == kMostLinks) return {lexical_path(path), result.links, true};
    result.links.push_back(std::move(next));
    if (target->starts_with('/')) result.path = "/";
    push(*target);
  }
  return result;
}

std::string canonical_path(std::string_view path) {
  return trace_path(path).path;
}

std::string current_directory() {
  std::array<char, PATH_MAX> buffer{};
  if (::getcwd(buffer.data(), buffer.size()) == nullptr) {
    throw_errno("no-current-directory", "find the current directory", "change to a directory that exists");
  }
  return buffer.data();
}

std::string own_fd_path(int fd) {
  return "/proc/self/fd/" + std::to_string(fd);
}

}  // namespace cordon
