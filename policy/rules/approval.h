#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "policy/profile/settings.h"

namespace cordon {

enum class ApprovalKind : std::uint8_t { path, host, endpoint, command };

struct ApprovalRequest {
  ApprovalKind kind = ApprovalKind::path;
  std::string operation;  // "read", "write", "connect", an HTTP method, "run"
  std::string target;     // a resolved path, host:port, a URL or a command line; not yet escaped
  std::string asker;      // a program and pid, or a tool's name
  std::string reason;
  ApprovalRoute route;
};

// Never blocks. The answer comes exactly once, on any thread. An empty Approver denies.
using Approver = std::function<void(const ApprovalRequest&, std::function<void(bool approved)>)>;

}  // namespace cordon
