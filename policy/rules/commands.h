#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/host_env.h"
#include "policy/rules/approval.h"
#include "policy/rules/verdict.h"

// Which commands are brokered or blocked, and with which arguments each caller may run them.
namespace cordon {

inline constexpr const char* kSessionCaller = "session";

// Beside the shims' directory. bash reads it after a login shell's profile, which may have dropped them from PATH.
inline constexpr const char* kBashStartFile = "bash-env";

struct InvocationRule {
  Decision decision = Decision::allow;
  std::optional<Strings> argv_exact;
  std::optional<Strings> argv_prefix;
  std::optional<Strings> argv_contains;
  std::map<std::string, Strings> env_one_of;  // an empty list asks only that the variable is set
  std::string reason;
  ApprovalRoute approval;
  bool contains_in_a_row = false;  // as nono reads argv_contains
};

struct InvocationPolicy {
  std::vector<InvocationRule> rules;
  std::optional<Decision> fallback;  // unset: deny if there is an allow rule, else allow
};

struct ToolRules {
  Origin origin;
  std::map<std::string, InvocationPolicy> by_caller;  // those that may run it
};

struct CommandRules {
  std::map<std::string, ToolRules> tools;
  std::map<std::string, Origin> blocked;
};

struct ToolLimits {
  std::optional<std::uint64_t> stdout_max_bytes;
  std::optional<std::uint64_t> stderr_max_bytes;
  std::optional<std::uint64_t> wall_time_seconds;
  std::optional<std::uint64_t> cpu_seconds;
  std::optional<std::uint64_t> max_file_size_bytes;
};

struct InvocationVerdict {
  Decision decision = Decision::deny;
  Verdict verdict;
  ApprovalRoute approval;
};

// The names that get a shim: tools with a policy, and blocked commands.
Strings brokered_names(const CommandRules& commands);

// For a listed command that is started by its real path.
Verdict direct_exec_verdict(const std::string& tool);

// `arguments` leaves out the program's name.
InvocationVerdict invocation_verdict(const CommandRules& commands, const std::string& tool, const std::string& caller,
                                     const Strings& arguments, const Environment& environment);

}  // namespace cordon
