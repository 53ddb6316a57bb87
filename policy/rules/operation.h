#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cordon {

// What a sandbox did or tried.
class Operation {
 public:
  // clang-format off
  enum Kind : std::uint8_t {
    read, list, write, create, truncate, mkdir, symlink, link, rename, remove,
    chmod, chown, set_times, set_xattr, set_flags, git_config, execute,
    socket, bind, listen, connect, send, resolve, signal, ipc, unshare, run, browse, sign, fetch, push,
    rename_to_new,  // a rename, as the name that it makes sees it
    http_request,
  };
  // clang-format on

  Operation(Kind kind = http_request) : kind_(kind) {}
  static Operation request(std::string method);
  // What is no other operation's name is an HTTP method.
  static Operation named(std::string_view name);

  bool only_reads() const { return kind_ == read || kind_ == list; }
  // As people and the record see it: "set-times", or a request's method.
  std::string name() const;

  bool operator==(const Operation&) const = default;

 private:
  Kind kind_;
  std::string method_;
};

}  // namespace cordon
