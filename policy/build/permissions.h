#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/host_env.h"
#include "policy/rules/approval.h"

namespace cordon {

struct Settings;

std::string_view approval_kind_name(ApprovalKind kind);
std::optional<ApprovalKind> parse_approval_kind(std::string_view name);

// What a yes that outlasts its request allows.
struct Permission {
  ApprovalKind kind = ApprovalKind::path;
  Operation operation;  // for a path, read or write, which includes reading
  std::string target;
  bool directory = false;  // covers what is beneath it
  std::string caller;      // for a command or an endpoint: "session", or a tool's name

  static Permission asked_by(const ApprovalRequest& request);
  bool covers(const Permission& other) const;
  bool operator==(const Permission&) const = default;
};

// The answers of "always", in the config directory. These throw Error.
std::string saved_approvals_file(const HostEnv& host);
std::vector<Permission> load_saved_approvals(const HostEnv& host, const std::string& workspace);
void save_approval(const HostEnv& host, const std::string& workspace, const Permission& permission);

// Turns the saved paths and hosts of the settings' workspace into grants.
void apply_saved_approvals(const HostEnv& host, Settings& settings);

}  // namespace cordon
