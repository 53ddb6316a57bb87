#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/text.h"
#include "policy/rules/operation.h"

namespace cordon {

// How a rule whose decision is `approve` is asked.
struct ApprovalRoute {
  std::string backend;
  std::optional<unsigned> timeout_seconds;
};

struct ApprovalBackend {
  enum class Type : std::uint8_t { terminal, webhook, chain };

  Type type = Type::terminal;
  std::string url;
  std::optional<unsigned> timeout_seconds;
  bool any_suffices = false;  // for a chain
  Strings backends;
};

struct ApprovalRules {
  bool capability_elevation = false;
  std::map<std::string, ApprovalBackend> backends;
  ApprovalRoute defaults;
  // How capability elevation and each rule that says `approve` want to be asked. Empty if nothing asks.
  std::vector<ApprovalRoute> routes;
};

enum class ApprovalKind : std::uint8_t { path, host, endpoint, command };

struct Asker {
  std::string name;  // for a path, the program's; otherwise "session", or a tool's name
  int pid = 0;       // if it is known

  std::string text() const { return pid == 0 ? name : name + " (pid " + std::to_string(pid) + ")"; }
  bool operator==(const Asker&) const = default;
};

struct ApprovalRequest {
  ApprovalKind kind = ApprovalKind::path;
  Operation operation;
  std::string target;  // a resolved path, host:port, a URL or a command line; not yet escaped
  Asker asker;
  std::string reason;
  ApprovalRoute route;
};

// Never blocks. The answer comes exactly once, on any thread. An empty Approver denies.
using Approver = std::function<void(const ApprovalRequest&, std::function<void(bool approved)>)>;

}  // namespace cordon
