#include "policy/profile/keys.h"

#include <array>

namespace cordon {
namespace {

using Type = Shape::Type;
using enum Support;

template <const Shape&... Shapes>
constexpr std::array<const Shape*, sizeof...(Shapes)> kInner{&Shapes...};
template <const Shape& Item>
constexpr Shape kListOf{.type = Type::list, .inner = kInner<Item>};
template <const Shape& Value>
constexpr Shape kMapOf{.type = Type::map, .inner = kInner<Value>};
template <const Shape&... Shapes>
constexpr Shape kOneOf{.type = Type::one_of, .inner = kInner<Shapes...>};
template <const auto& Keys>
constexpr Shape kObject{.type = Type::object, .keys = Keys};

constexpr Shape choice(std::string_view choices) {
  return {.type = Type::word, .choices = choices};
}

constexpr Shape kAny{};
constexpr Shape kBool{.type = Type::boolean};
constexpr Shape kText{.type = Type::text};
constexpr Shape kWord{.type = Type::word};
constexpr Shape kAmount{.type = Type::word_or_number};
constexpr Shape kCount{.type = Type::integer};
constexpr Shape kSeconds{.type = Type::integer, .least = 1, .most = 1'000'000'000};
constexpr Shape kPort{.type = Type::integer, .most = 65535};
constexpr Shape kPortPair{.type = Type::list, .inner = kInner<kPort>, .least = 2, .most = 2};
constexpr Shape kTexts = kListOf<kText>;
constexpr Shape kWords = kListOf<kWord>;
constexpr Shape kPorts = kListOf<kPort>;

constexpr Key kConditionalKeys[]{
    {"path", &kWord, "The path"},
    {"name", &kWord, "The name"},
    {"origin", &kWord, "The URL origin"},
    {"env_var", &kWord, "The variable"},
    {"when", &kOneOf<kWord, kWords>, "Where it applies: linux, linux:fedora, linux:ubuntu:>=24.04, !macos"},
};
constexpr Shape kConditional{.type = Type::conditional, .keys = kConditionalKeys};
constexpr Shape kItem = kOneOf<kWord, kConditional>;
constexpr Shape kItems = kListOf<kItem>;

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
    {"protect", &kItems, "Paths or globs that cannot change"},
    {"bypass_protection", &kItems, "Paths whose built-in hide or protect rule is lifted; grants nothing"},
    {"unix_socket", &kItems, "Host sockets to connect to"},
    {"unix_socket_bind", &kItems, "Host sockets to connect to or bind"},
    {"unix_socket_dir", &kItems, "Directories whose sockets may be connected to"},
    {"unix_socket_dir_bind", &kItems, "Directories whose sockets may be connected to or bound"},
    {"unix_socket_subtree", &kItems, "Trees whose sockets may be connected to"},
    {"unix_socket_subtree_bind", &kItems, "Trees whose sockets may be connected to or bound"},
    {"suppress_save_prompt", &kItems, "Paths whose refusals the footer leaves out"},
    {"ignore", &kItems, "suppress_save_prompt", alias},
};

constexpr Shape kDecision = choice("deny approve allow");
constexpr Key kRoutedDecision[]{
    {"decision", &kDecision, "The decision", required},
    {"backend", &kWord, "A backend for the default alone; set approval_defaults", refused},
    {"timeout_secs", &kSeconds, "A time limit for the default alone", ignored},
};
constexpr Shape kFallback = kOneOf<kDecision, kObject<kRoutedDecision>>;

constexpr Key kEndpointRule[]{
    {"method", &kWord, "An HTTP method, or *", required},
    {"path", &kWord, "A glob: * is one segment, ** any number", required},
    {"reason", &kText, "Shown when the rule decides"},
    {"backend", &kWord, "The approval backend to ask"},
    {"timeout_secs", &kSeconds, "How long to wait for an approval"},
};
constexpr Shape kEndpointRules = kListOf<kObject<kEndpointRule>>;
constexpr Key kEndpointPolicy[]{
    {"default", &kFallback, "The decision when no rule matches"},
    {"deny", &kEndpointRules, "Requests to refuse; these win"},
    {"approve", &kEndpointRules, "Requests to ask about"},
    {"allow", &kEndpointRules, "Requests to allow"},
};

constexpr Shape kInjectMode = choice("header url_path query_param basic_auth");
constexpr Key kCustomCredential[]{
    {"upstream", &kWord, "The URL that requests go to"},
    {"credential_key", &kWord, "Where the secret is: env://VAR, file://PATH, op://... or a keyring name"},
    {"env_var", &kWord, "The variable that holds the stand-in token"},
    {"base_url_env_var", &kWord, "The variable that holds the route's URL"},
    {"inject_mode", &kInjectMode, "Where in the request the secret goes"},
    {"inject_header", &kWord, "The header that carries it"},
    {"credential_format", &kWord, "The header's value, with {} for the secret"},
    {"path_pattern", &kWord, "For url_path: the incoming path, with {} for the token"},
    {"path_replacement", &kWord, "For url_path: the outgoing path"},
    {"query_param_name", &kWord, "For query_param: the parameter"},
    {"endpoint_rules", &kEndpointRules, "The only requests allowed"},
    {"endpoint_policy", &kObject<kEndpointPolicy>, "Requests to deny, ask about or allow"},
    {"tls_ca", &kWord, "A PEM file of authorities to trust for the upstream"},
    {"tls_client_cert", &kAny, "A client certificate", ignored},
    {"tls_client_key", &kAny, "A client certificate's key", ignored},
    {"auth", &kAny, "OAuth2 token exchange", ignored},
    {"aws_auth", &kAny, "AWS request signing", ignored},
    {"spiffe", &kAny, "SPIFFE identities", ignored},
    {"proxy", &kAny, "Another place for the stand-in token", ignored},
    {"rate_limit", &kAny, "A limit on requests", refused},
};

constexpr Key kDomainEndpoints[]{
    {"domain", &kWord, "The host", required},
    {"endpoints", &kEndpointRules, "The only requests allowed to it"},
};
constexpr Shape kDomains = kListOf<kOneOf<kWord, kObject<kDomainEndpoints>, kConditional>>;

constexpr Key kNetwork[]{
    {"block", &kBool, "true: no network. false, with no host named: an open network"},
    {"allow_all", &kBool, "true is the same as block: false"},
    {.name = "network_profile", .shape = &kWord, .help = "A built-in list of hosts", .merge = Merge::clearable},
    {"allow_domain", &kDomains, "Hosts or URL globs to reach through the proxy"},
    {"deny_domain", &kItems, "Hosts to refuse, whatever allows them"},
    {"credentials", &kItems, "Services whose key the proxy adds"},
    {"credentials_if_set", &kItems, "The same, for each service whose key is there"},
    {"custom_credentials", &kMapOf<kObject<kCustomCredential>>, "Services of your own, by name"},
    {"open_port", &kPorts, "Loopback ports of the host to connect to"},
    {"open_port_range", &kListOf<kPortPair>, "The same, as [first, last]"},
    {"listen_port", &kPorts, "Ports that accept connections from outside"},
    {"listen_port_range", &kListOf<kPortPair>, "The same, as [first, last]"},
    {"connect_port", &kPorts, "TCP ports to connect to directly, on any other machine"},
    {"upstream_proxy", &kWord, "A parent proxy"},
    {"upstream_bypass", &kItems, "Hosts that skip the parent proxy"},
    {"proxy_allow", &kDomains, "allow_domain", alias},
    {"allow_proxy", &kDomains, "allow_domain", alias},
    {"proxy_credentials", &kItems, "credentials", alias},
    {"port_allow", &kPorts, "open_port", alias},
    {"allow_port", &kPorts, "open_port", alias},
    {"tcp_connect_ports", &kPorts, "connect_port", alias},
    {"tcp_bind_ports", &kPorts, "listen_port", alias},
    {"external_proxy", &kWord, "upstream_proxy", alias},
    {"external_proxy_bypass", &kItems, "upstream_bypass", alias},
    {"allow_http2", &kBool, "HTTP/2 to an intercepted upstream", ignored},
    {"no_proxy", &kAny, "Hosts that clients reach without the proxy", ignored},
    {"tls_intercept", &kAny, "Settings of the interception authority", ignored},
};

constexpr Key kEnvironment[]{
    {"allow_vars", &kItems, "Names or wildcards; when set, no other variable passes"},
    {"deny_vars", &kItems, "Names or wildcards to withhold"},
    {"forward_vars", &kItems, "Names to pass even if they look like secrets"},
    {"set_vars", &kMapOf<kOneOf<kText, kAmount>>, "Variables to set"},
};

constexpr Shape kBackendType = choice("terminal webhook chain");
constexpr Shape kChainMode = choice("all any");
constexpr Key kApprovalBackend[]{
    {"type", &kBackendType, "Who is asked"},
    {"url", &kWord, "For a webhook: its address"},
    {"timeout_secs", &kSeconds, "How long to wait"},
    {"mode", &kChainMode, "For a chain: whether all must approve, or any"},
    {.name = "backends", .shape = &kWords, .help = "For a chain: its members", .merge = Merge::replace},
};
constexpr Shape kApprovalBackends = kMapOf<kObject<kApprovalBackend>>;
constexpr Key kApprovalDefaults[]{
    {"backend", &kWord, "The backend for rules that name none"},
    {"timeout_secs", &kSeconds, "The time limit for rules that name none"},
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

constexpr Key kArgvMatcher[]{
    {"exact", &kTexts, "All of the arguments"},
    {"prefix", &kTexts, "The first arguments"},
    {"contains", &kTexts, "Arguments anywhere"},
};
constexpr Key kEnvMatcher[]{
    {"one_of", &kTexts, "Values that match"},
    {"equals", &kText, "The value that matches"},
};
constexpr Key kInvocationRule[]{
    {"argv", &kObject<kArgvMatcher>, "Matches the arguments after the command's name"},
    {"env", &kMapOf<kObject<kEnvMatcher>>, "Matches variables; {} asks only that one is set"},
    {"reason", &kText, "Shown when the rule decides"},
    {"backend", &kWord, "The approval backend to ask"},
    {"timeout_secs", &kSeconds, "How long to wait for an approval"},
};
constexpr Shape kInvocationRules = kListOf<kObject<kInvocationRule>>;
constexpr Key kInvocationPolicy[]{
    {"default", &kFallback, "The decision when no rule matches"},
    {"deny", &kInvocationRules, "Launches to refuse; these win"},
    {"approve", &kInvocationRules, "Launches to ask about"},
    {"allow", &kInvocationRules, "Launches to allow"},
};

constexpr Key kStream[]{
    {"max_bytes", &kCount, "The most that the tool may write", required},
    {"on_limit", &kWord, "A choice of what happens at the limit", ignored, "terminate"},
};
constexpr Key kStdio[]{
    {"stdout", &kObject<kStream>, "A limit on standard output"},
    {"stderr", &kObject<kStream>, "A limit on standard error"},
};
constexpr Key kResources[]{
    {"wall_time_seconds", &kSeconds, "The longest that the tool may run"},
    {"cpu_seconds", &kSeconds, "The most processor time for each process"},
    {"max_file_size_bytes", &kCount, "The largest file that it may write"},
    {"max_output_bytes", &kCount, "The limit for each stream that stdio does not name"},
    {"memory_bytes", &kCount, "A memory limit", refused},
    {"max_processes", &kCount, "A limit on processes", refused},
    {"backend", &kWord, "Limits by cgroup", ignored, "auto portable"},
    {"fallback", &kWord, "What to do without cgroups", ignored, "warn_if_weaker"},
};
constexpr Key kCredentialUse[]{
    {"name", &kWord, "A name from command_policies.credentials", required},
    {"endpoint_policy", &kObject<kEndpointPolicy>, "Requests to deny, ask about or allow"},
};
constexpr Key kToolSandbox[]{
    {"fs_read", &kItems, "Directories to read; . is the workspace"},
    {"fs_write", &kItems, "Directories to write"},
    {"fs_read_file", &kItems, "Files to read"},
    {"fs_write_file", &kItems, "Files to write"},
    {"exec_paths", &kItems, "Helpers that the tool may execute"},
    {"use_credentials", &kWords, "Credentials that the tool gets"},
    {"credentials", &kListOf<kOneOf<kWord, kObject<kCredentialUse>>>, "The same, each with an endpoint policy"},
    {"allow_raw_file_credentials_in_chained_policy", &kBool, "Give raw-file credentials when a tool is the caller"},
    {.name = "argv_prepend", .shape = &kTexts, .help = "Arguments put first", .merge = Merge::append},
    {"network", &kObject<kNetwork>, "The tool's own network"},
    {"environment", &kObject<kEnvironment>, "The tool's own environment"},
    {"resources", &kObject<kResources>, "Limits on time and size"},
    {"stdio", &kObject<kStdio>, "Limits on output"},
    {"open_urls", &kAny, "Opening a browser from a tool", ignored},
    {"allow_launch_services", &kBool, "For macOS", ignored},
    {"unsafe_macos_seatbelt_rules", &kAny, "For macOS", ignored},
};
constexpr Key kToolEdge[]{
    {"sandbox", &kObject<kToolSandbox>, "What the tool gets from this caller"},
    {"invocation_policy", &kObject<kInvocationPolicy>, "Which launches this caller may make"},
};
constexpr Shape kBareSandbox{.type = Type::object, .keys = kToolSandbox, .short_for = "sandbox"};
constexpr Shape kDenied = choice("deny");
constexpr Key kTool[]{
    {"executable", &kWord, "The file to run, in place of the first on PATH"},
    {"allow_writable_executable", &kBool, "Accept an executable that the sandbox can write"},
    {"can_use", &kWords, "Listed commands that this one may run"},
    {"sandbox", &kObject<kToolSandbox>, "What the tool gets unless `from` gives its caller a sandbox"},
    {"invocation_policy", &kObject<kInvocationPolicy>, "The launches allowed with that sandbox"},
    {"from", &kMapOf<kOneOf<kDenied, kObject<kToolEdge>, kBareSandbox>>, "By caller; `session` is the agent"},
    {"intercept", &kAny, "Answering or capturing a launch", refused},
    {"allow_direct_exec_bypass", &kAny, "Running the tool by its real path", ignored},
    {"allow_direct_exec_bypass_with_credentials", &kBool, "The same, with credentials", ignored},
    {"daemon_pid_source", &kAny, "Attributing a daemon", ignored},
    {"export_env", &kAny, "Variables passed on to other tools", ignored},
};

constexpr Shape kCredentialType = choice("local-socket raw-file proxy");
constexpr Shape kSocketMode = choice("connect");
constexpr Key kToolCredential[]{
    {"type", &kCredentialType, "How the tool gets it"},
    {"path", &kWord, "The socket or file"},
    {"mode", &kSocketMode, "What may be done with the socket"},
    {"env_var", &kWord, "The variable that holds the path or the stand-in token"},
    {"upstream", &kWord, "For proxy: the URL that requests go to"},
    {"credential_key", &kWord, "For proxy: where the secret is"},
    {"base_url_env_var", &kWord, "For proxy: the variable that holds the route's URL"},
    {"inject_header", &kWord, "For proxy: the header that carries the secret"},
    {"credential_format", &kWord, "For proxy: the header's value, with {} for the secret"},
    {"tls_ca", &kWord, "For proxy: a PEM file of authorities to trust"},
    {"source", &kAny, "A secret captured from a command", ignored},
    {"tls_client_cert", &kAny, "A client certificate", ignored},
    {"tls_client_key", &kAny, "A client certificate's key", ignored},
};

constexpr Key kCommandPolicies[]{
    {"commands", &kMapOf<kObject<kTool>>, "Tools that run in a sandbox of their own, by name"},
    {"credentials", &kMapOf<kObject<kToolCredential>>, "Credentials for tools, by name"},
    {"executable_dirs", &kItems, "More directories in which to find tools"},
    {"allow_writable_executables", &kBool, "Accept executables that the sandbox can write"},
    {"approval_backends", &kApprovalBackends, ".security.approval_backends", alias},
    {"approval_defaults", &kObject<kApprovalDefaults>, ".security.approval_defaults", alias},
    {"entrypoint", &kWord, "The tool that a run starts with", ignored},
    {"session_export_env", &kAny, "Variables passed on to tools", ignored},
    {"deny_direct_exec_bypass", &kAny, "Refusing unlisted executables by path; use filesystem.deny", refused},
};

constexpr Shape kAccess = choice("none read write readwrite");
constexpr Key kWorkdir[]{{"access", &kAccess, "What may be done in the workspace"}};

constexpr Key kRollback[]{
    {"enabled", &kBool, "Keep what is needed to undo the run"},
    {"exclude_patterns", &kItems, "Path components that are not kept"},
    {"exclude_globs", &kItems, "File names that are not kept"},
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
constexpr Shape kTier = choice("direct worktree sandbox container");
constexpr Key kIsolation[]{
    {"tier", &kTier, "What separates the command from the host"},
    {"container", &kObject<kContainer>, "Settings of the container tier"},
};
constexpr Key kWorkflow[]{{"worktree_isolation", &kBool, "Give each run its own git worktree and branch"}};

constexpr Shape kMode = choice("read_only workspace_write danger_full_access");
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

constexpr Shape kWatch = choice("none writes all");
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
    {"credential_capture", &kAny, "Secrets captured from host commands", ignored},
    {"credential_providers", &kAny, "Keeping OAuth tokens out of the sandbox", refused},
    {"credential_routes", &kAny, "Routes for captured OAuth tokens", refused},
};
const Shape kProfile{.type = Type::object, .keys = kProfileKeys};

constexpr Key kConfigKeys[]{kSchemaKey, kModeKey, kIsolationKey, kWorkflowKey};

}  // namespace

const Shape& profile_shape() {
  return kProfile;
}

const Shape& config_shape() {
  return kObject<kConfigKeys>;
}

}  // namespace cordon
