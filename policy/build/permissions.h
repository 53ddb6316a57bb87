#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/host_env.h"
#include "policy/rules/approval.h"
#include "policy/rules/verdict.h"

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
  // The flag that gives the same. There is none for a command or an endpoint.
  Fix as_grant() const;
  bool covers(const Permission& other) const;
  bool operator==(const Permission&) const = default;
};

// A yes that lasts: to a question, or by `cordon allow`.
struct Allowance {
  Fix grant;
  std::optional<Permission> permission;  // if it answered a question

  static Allowance of(const Permission& answered) { return {answered.as_grant(), answered}; }
  // Unescaped.
  std::string text() const { return grant ? grant.text() : permission->operation.name() + " " + permission->target; }
};

// Which allowances `cordon allow --revoke` takes back.
struct Revocation {
  bool all = false;
  std::vector<Fix> grants;

  bool takes(const Fix& grant) const;
};

// The answers of "always", in the config directory. These throw Error.
std::string saved_approvals_file(const HostEnv& host);
std::vector<Permission> load_saved_approvals(const HostEnv& host, const std::string& workspace);
void save_approval(const HostEnv& host, const std::string& workspace, const Permission& permission);

std::vector<Allowance> load_saved(const HostEnv& host, const std::string& workspace);
void save_grants(const HostEnv& host, const std::string& workspace, const std::vector<Fix>& grants);
// Returns those that it removed.
std::vector<Allowance> remove_saved(const HostEnv& host, const std::string& workspace, const Revocation& revocation);

// Adds what was saved for the settings' workspace to them.
void apply_saved_approvals(const HostEnv& host, Settings& settings);

}  // namespace cordon
