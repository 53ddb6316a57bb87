#include "policy/rules/operation.h"

#include <algorithm>
#include <array>

namespace cordon {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {"read",    "list",    "write", "create", "truncate",  "mkdir",     "symlink",   "link",
     "rename",  "remove",  "chmod", "chown",  "set-times", "set-xattr", "set-flags", "git-config",
     "execute", "socket",  "bind",  "listen", "connect",   "send",      "resolve",   "signal",
     "ipc",     "unshare", "run",   "browse", "sign",      "fetch",     "push",      "rename"});
static_assert(kNames.size() == Operation::http_request);

}  // namespace

Operation Operation::request(std::string method) {
  Operation operation;
  operation.method_ = std::move(method);
  return operation;
}

Operation Operation::named(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  return found == kNames.end() ? request(std::string(name)) : Operation(static_cast<Kind>(found - kNames.begin()));
}

std::string Operation::name() const {
  return kind_ == http_request ? method_ : std::string(kNames.at(kind_));
}

}  // namespace cordon
