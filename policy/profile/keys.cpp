#include "policy/profile/keys.h"

#include "policy/profile/keys_logins.h"
#include "policy/profile/keys_managed.h"
#include "policy/profile/keys_network.h"
#include "policy/profile/keys_tools.h"

namespace cordon {
namespace {

using namespace keys;

constexpr Key kMeta[]{
    {"name", &kText, "The profile's name"},
    {"version", &kOneOf<kText, kAmount>, "Its version"},
    {"description", &kText, "What it is for"},
    {"author", &kText, "Who wrote it"},
};

constexpr Key kGroups[]{
    {"include", &kItems, "Built-in groups of rules to add"},
    {"exclude", &kItems, "Groups to leave out, inherited ones too"},
};

constexpr Key kCommands[]{
    {"allow", &kItems, "Commands whose inherited block is lifted"},
    {"deny", &kItems, "Commands to block"},
};

constexpr Key kFilesystem[]{
    {"allow", &kItems, "Directories to read and write"},
    {"read", &kItems, "Directories to read"},
    {"write", &kItems, "Directories to write but not read"},
    {"allow_file", &kItems, "Files to read and write"},
    {"read_file", &kItems, "Files to read"},
    {"write_file", &kItems, "Files to write but not read"},
    {"create", &kItems, "Directories to make before the run, so that they can be granted"},
    {"deny", &kItems, "Paths or globs to hide and protect"},
    {"mask", &kItems, "Paths or globs to show without their secrets, and protect"},
    {"protect", &kItems, "Paths or globs that cannot change"},
    {"bypass_protection", &kItems, "Paths whose built-in hide or protect rule is lifted; grants nothing"},
    {"unix_socket", &kItems, "Host sockets to connect to"},
    {"unix_socket_bind", &kItems, "Host sockets to connect to or bind"},
    {"unix_socket_dir", &kItems, "Directories whose sockets may be connected to"},
    {"unix_socket_dir_bind", &kItems, "Directories whose sockets may be connected to or bound"},
    {"unix_socket_subtree", &kItems, "Trees whose sockets may be connected to"},
    {"unix_socket_subtree_bind", &kItems, "Trees whose sockets may be connected to or bound"},
    {"list_ancestors", &kBool, "The directories above the workspace can be listed"},
    {"read_above", &kItems, "Names that can be read in each directory above the workspace"},
    {"suppress_save_prompt", &kItems, "Paths whose refusals the footer leaves out"},
    {"ignore", &kItems, "suppress_save_prompt", alias},
};

constexpr Key kSecurity[]{
    {"capability_elevation", &kBool, "Ask a person about opens outside the grants"},
    {"approval_backends", &kApprovalBackends, "Ways to ask, by name"},
    {"approval_defaults", &kObject<kApprovalDefaults>, "The way used unless a rule names one"},
    {"groups", &kItems, ".groups.include", alias},
    {"allowed_commands", &kItems, ".commands.allow", alias},
    {"signal_mode", &kWord, "Signals to processes outside", ignored, "isolated allow_same_sandbox"},
    {"process_info_mode", &kWord, "What other processes show on macOS", ignored, "allow_all"},
    {"ipc_mode", &kWord, "Semaphores on macOS", ignored, "full"},
    {"wsl2_proxy_policy", &kWord, "An unenforced proxy on WSL2", ignored, "error"},
};

constexpr Key kOldPolicy[]{
    {"add_allow_read", &kItems, ".filesystem.read", alias},
    {"add_allow_write", &kItems, ".filesystem.write", alias},
    {"add_allow_readwrite", &kItems, ".filesystem.allow", alias},
    {"add_deny_access", &kItems, ".filesystem.deny", alias},
    {"add_deny_commands", &kItems, ".commands.deny", alias},
    {"override_deny", &kItems, ".filesystem.bypass_protection", alias},
    {"exclude_groups", &kItems, ".groups.exclude", alias},
};

constexpr Key kLinux[]{
    {"af_unix_mediation", &kWord, "Leaving the host's sockets open", ignored, "pathname"},
    {"sandbox_policy", &kWord, "Leaving enforcement to something else", ignored, "auto landlock"},
};

constexpr Shape kAccess = choice("none read write readwrite");
constexpr Key kWorkdir[]{{"access", &kAccess, "What may be done in the workspace"}};

constexpr Key kRollback[]{
    {"enabled", &kBool, "Keep what is needed to undo the run"},
    {"exclude_patterns", &kItems, "Path components that are not kept"},
    {"exclude_globs", &kItems, "File names that are not kept"},
};

constexpr Key kRollbackStore[]{
    {"enabled", &kBool, "Keep what is needed to undo every run"},
    {"max_size", &kWord, "What all saved runs may take together, such as 5G; the oldest are removed"},
    {"max_age", &kWord, "How long a saved run is kept, such as 30d"},
};
constexpr Key kRollbackStoreKey{"rollback", &kObject<kRollbackStore>, "Undoing runs"};

constexpr Key kGit[]{
    {"sign", &kBool, "Sign commits and tags with your key, which stays outside; false leaves them unsigned"},
    {"fetch", &kBool, "Fetch from the repository's own remotes with your login, which stays outside"},
    {"push", &kItems, "Globs of the branches that may be pushed to those remotes"},
};

constexpr Key kOpenUrls[]{
    {"allow_origins", &kItems, "Origins that may be opened in the host's browser"},
    {"allow_localhost", &kBool, "Also loopback addresses"},
};

constexpr Key kMount[]{
    {"source", &kWord, "A path on the host", required},
    {"target", &kWord, "Its place in the container; by default the same path"},
    {"writable", &kBool, "Only for a source inside the project"},
};
constexpr Shape kRuntime = choice("podman docker");
constexpr Key kContainer[]{
    {"runtime", &kRuntime, "By default the first of the two that works"},
    {"image", &kWord, "An image with a tag other than latest, or a digest"},
    {"network", &kWord, "The runtime's network; by default none"},
    {"user", &kAmount, "UID or UID:GID; by default your own"},
    {"memory", &kAmount, "A memory limit, such as 2g"},
    {"cpus", &kAmount, "A processor limit, such as 1.5"},
    {"mounts", &kListOf<kObject<kMount>>, "More of the host to show in the container"},
};
constexpr Key kIsolation[]{
    {"tier", &kTier, "What separates the command from the host"},
    {"container", &kObject<kContainer>, "Settings of the container tier"},
};
constexpr Key kWorkflow[]{{"worktree_isolation", &kBool, "Give each run its own git worktree and branch"}};

constexpr Key kSchemaKey{"$schema", &kText, "For editors"};
constexpr Key kModeKey{"sandbox_mode", &kMode, "What may be written"};
constexpr Key kIsolationKey{"isolation", &kObject<kIsolation>, "The tier"};
constexpr Key kWorkflowKey{"workflow", &kObject<kWorkflow>, "How runs share a repository"};

extern const Shape kProfile;
constexpr Key kPlatforms[]{
    {"linux", &kProfile, "Merged over the rest of this file"},
    {"macos", &kAny, "Passed over"},
    {"windows", &kAny, "Passed over"},
};

constexpr Shape kWatch = choice("none writes refusals all");
constexpr Key kProfileKeys[]{
    kSchemaKey,
    {"extends", &kOneOf<kWord, kItems>, "Profiles to build on: names, or paths from this file"},
    {"meta", &kObject<kMeta>, "About the profile", implemented, "", Merge::replace},
    kModeKey,
    kIsolationKey,
    kWorkflowKey,
    {"watch", &kWatch, "Which opens the supervisor sees"},
    {"waive", &kItems, "Guarantees whose loss is accepted"},
    {"scratch", &kBool, "A throw-away TMPDIR under read_only"},
    {"private_tmp", &kBool, "No writes to /tmp, /var/tmp or /dev/shm"},
    {"tool_config", &kBool, "Use your toolchains' settings, registries and downloads (the default)"},
    {"agent_hooks", &kBool, "Tell the agent's model of the sandbox and its refusals (the default)"},
    {"keep_processes", &kBool, "When the command ends, wait for what it left running"},
    {"allow_gpu", &kBool, "Open the GPU devices"},
    {"workdir", &kObject<kWorkdir>, "The workspace"},
    {"groups", &kObject<kGroups>, "Built-in groups of rules"},
    {"filesystem", &kObject<kFilesystem>, "Grants and restrictions"},
    {"network", &kObject<kNetwork>, "Hosts, ports and credentials"},
    {"environment", &kObject<kEnvironment>, "Variables"},
    {"env_credentials", &kMapOf<kItem>, "From a credential key to the variable that gets the real secret"},
    {"commands", &kObject<kCommands>, "Blocked commands"},
    {"command_policies", &kObject<kCommandPolicies>, "Brokered tools"},
    {"command_args", &kTexts, "Arguments put after the command's own", implemented, "", Merge::append},
    {"command_options", &kMapOf<kTexts>, "By command name: arguments put before the command's own", implemented, "",
     Merge::replace},
    {"security", &kObject<kSecurity>, "Approvals"},
    {"rollback", &kObject<kRollback>, "Undoing a run"},
    {"git", &kObject<kGit>, "Signing, and the repository's remotes"},
    {"open_urls", &kObject<kOpenUrls>, "Opening the host's browser", implemented, "", Merge::replace},
    {"platform_overrides", &kObject<kPlatforms>, "Settings for one system"},
    {"linux", &kObject<kLinux>, "Choices of mechanism"},
    {"policy", &kObject<kOldPolicy>, "Older spellings"},
    {"secrets", &kMapOf<kItem>, "env_credentials", alias},
    {"undo", &kObject<kRollback>, "rollback", alias},
    {"interactive", &kBool, "The command always keeps its terminal", ignored, "true"},
    {"allow_parent_of_protected", &kBool, "A grant may always contain cordon's state", ignored, "true"},
    {"diagnostics", &kAny, "For macOS", ignored},
    {"allow_launch_services", &kBool, "For macOS", ignored},
    {"unsafe_macos_seatbelt_rules", &kAny, "For macOS", ignored},
    {"hooks", &kAny, "Installing hooks into an agent", ignored},
    {"session_hooks", &kAny, "Scripts run on the host around a run", ignored},
    {"packs", &kAny, "Registry packs", ignored},
    {"binary", &kAny, "A default command", ignored},
    {"skipdirs", &kAny, "Directories left out of a trust scan", ignored},
    {"credential_capture", &kMapOf<kObject<kCapture>>, "Host commands that print a secret, for cmd://NAME"},
    {"credential_providers", &kMapOf<kObject<kProvider>>, "OAuth logins whose tokens can stay outside"},
    {"credential_routes", &kListOf<kObject<kLoginRoute>>, "The providers that are switched on", implemented, "",
     Merge::append},
};
const Shape kProfile{.type = Type::object, .keys = kProfileKeys};

constexpr Key kAuditKey{"audit", &kObject<kConfigAudit>, "The record"};
constexpr Key kConfigKeys[]{kSchemaKey, kRollbackStoreKey, kAuditKey, kModeKey, kIsolationKey, kWorkflowKey};

}  // namespace

const Shape& profile_shape() {
  return kProfile;
}

const Shape& config_shape() {
  return kObject<kConfigKeys>;
}

const Shape& managed_shape() {
  return kObject<kManagedKeys>;
}

}  // namespace cordon
