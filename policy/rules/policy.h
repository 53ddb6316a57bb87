#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "policy/rules/approval.h"
#include "policy/rules/commands.h"
#include "policy/rules/environment.h"
#include "policy/rules/files.h"
#include "policy/rules/modes.h"
#include "policy/rules/network.h"
#include "policy/rules/tiers.h"
#include "policy/rules/waivers.h"

namespace cordon {

struct GitLayout {
  std::string toplevel;
  std::string git_dir;
  std::string common_dir;
  // The git directory names this work tree as its own. A `.git` file alone proves nothing: a sandbox may have left it.
  bool confirmed = false;
};

struct RollbackRules {
  bool enabled = false;
  Strings exclude_patterns;                // path components
  Strings exclude_globs;                   // file names
  Strings state_paths;                     // where built-in profiles let a program keep its own state, as they spell it
  std::optional<std::uint64_t> max_bytes;  // of all saved runs together
  std::optional<std::int64_t> max_age_seconds;
};

struct OpenUrlRules {
  Strings allow_origins;
  bool allow_localhost = false;
};

struct GitAccess;
struct Ceiling;
struct RunRights;
struct Tool;
struct ToolchainPlan;
using Tools = std::map<std::string, Tool>;

// Everything that one sandbox may do. It is built once and never changes.
struct Policy {
  std::string name = kSessionCaller;  // or the brokered tool's
  std::string profile;
  bool profile_from_command = false;  // nobody named it: the command's name did
  Strings notices;

  Tier tier = Tier::sandbox;
  std::optional<Origin> tier_origin;  // of the setting that named it, if one did
  std::optional<Origin> worktree;     // set when one is asked for
  Mode mode = Mode::workspace_write;
  Origin mode_origin = Origin::own("default");
  Watch watch = Watch::writes;
  bool preload = true;  // programs get the library of child/preload
  Waivers waivers;
  std::shared_ptr<const Ceiling> ceiling;   // null without a managed policy
  std::shared_ptr<const RunRights> rights;  // as they were held to it; only in the session's policy

  std::string workspace;
  std::optional<GitLayout> repository;
  std::shared_ptr<const GitAccess> git_access;  // null unless the supervisor signs or reaches remotes for git
  std::vector<Sourced> git_push;                // globs of the branches that may be pushed
  // These three are named here and made when the run starts. The first two may be empty.
  std::string tmpdir;
  std::string cache_dir;
  std::string run_dir;  // holds public_dir() and the tools' temp directories; made only if needed

  FilePolicy files;
  NetworkPolicy network;
  CommandRules commands;
  Strings shims;                                    // the names in shim_dir(), which is first on PATH if there are any
  std::shared_ptr<const Tools> tools;               // only in the session's policy, and only once it is about to run
  std::shared_ptr<const ToolchainPlan> toolchains;  // only in the session's policy
  ApprovalRules approvals;
  RollbackRules rollback;
  OpenUrlRules open_urls;

  Strings argv;            // empty for a policy that is only looked at
  std::string executable;  // as found on PATH
  std::string cwd;
  Environment environment;
  std::map<std::string, std::string> secrets;  // variables that get a real key at the launch, and where each key is
  Strings withheld_variables;
  bool keep_processes = false;
  bool acp = false;  // stdin and stdout carry the Agent Client Protocol, which is filtered
  bool agent_hooks = true;

  // False for danger_full_access and the tiers that do not isolate rights.
  bool confined() const {
    return mode != Mode::danger_full_access && (tier == Tier::sandbox || tier == Tier::container);
  }
  // Every sandbox of the run reads it, and none writes it: shims and certificates.
  std::string public_dir() const { return run_dir + "/public"; }
  std::string shim_dir() const { return public_dir() + "/bin"; }
  bool may_write(const std::string& path) const { return decide_file(files, path, Access::write).grant != nullptr; }
};

// One tool, as one caller runs it.
struct ToolPolicy {
  Policy policy;                      // its `environment` holds what is set for the tool, whatever the caller has
  EnvironmentRules caller_variables;  // which of the caller's pass
  Strings argv_prepend;
  ToolLimits limits;
};

struct Tool {
  std::string executable;  // canonical; empty if the tool is not installed
  std::map<std::string, ToolPolicy> by_caller;
};

// The environment of one launch.
Environment tool_environment(const ToolPolicy& tool, const Environment& callers);

}  // namespace cordon
