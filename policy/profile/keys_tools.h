#pragma once

#include "policy/profile/keys_network.h"

// The keys of `command_policies`, and those that a tool shares with the session.
namespace cordon::keys {

inline constexpr Key kEnvironment[]{
    {"allow_vars", &kItems, "Names or wildcards; when set, no other variable passes"},
    {"deny_vars", &kItems, "Names or wildcards to withhold"},
    {"forward_vars", &kItems, "Names to pass even if they look like secrets"},
    {"set_vars", &kMapOf<kOneOf<kText, kAmount>>, "Variables to set"},
};

inline constexpr Shape kBackendType = choice("terminal webhook chain");
inline constexpr Shape kChainMode = choice("all any");
inline constexpr Key kApprovalBackend[]{
    {"type", &kBackendType, "Who is asked"},
    {"url", &kWord, "For a webhook: its address"},
    {"timeout_secs", &kSeconds, "How long to wait"},
    {"mode", &kChainMode, "For a chain: whether all must approve, or any"},
    {.name = "backends", .shape = &kWords, .help = "For a chain: its members", .merge = Merge::replace},
};
inline constexpr Shape kApprovalBackends = kMapOf<kObject<kApprovalBackend>>;
inline constexpr Key kApprovalDefaults[]{
    {"backend", &kWord, "The backend for rules that name none"},
    {"timeout_secs", &kSeconds, "The time limit for rules that name none"},
};

inline constexpr Key kArgvMatcher[]{
    {"exact", &kTexts, "All of the arguments"},
    {"prefix", &kTexts, "The first arguments"},
    {"contains", &kTexts, "Arguments anywhere"},
};
inline constexpr Key kEnvMatcher[]{
    {"one_of", &kTexts, "Values that match"},
    {"equals", &kText, "The value that matches"},
};
inline constexpr Key kInvocationRule[]{
    {"argv", &kObject<kArgvMatcher>, "Matches the arguments after the command's name"},
    {"env", &kMapOf<kObject<kEnvMatcher>>, "Matches variables; {} asks only that one is set"},
    {"reason", &kText, "Shown when the rule decides"},
    {"backend", &kWord, "The approval backend to ask"},
    {"timeout_secs", &kSeconds, "How long to wait for an approval"},
};
inline constexpr Shape kInvocationRules = kListOf<kObject<kInvocationRule>>;
inline constexpr Key kInvocationPolicy[]{
    {"default", &kFallback, "The decision when no rule matches"},
    {"deny", &kInvocationRules, "Launches to refuse; these win"},
    {"approve", &kInvocationRules, "Launches to ask about"},
    {"allow", &kInvocationRules, "Launches to allow"},
};

inline constexpr Key kStream[]{
    {"max_bytes", &kCount, "The most that the tool may write", required},
    {"on_limit", &kWord, "A choice of what happens at the limit", ignored, "terminate"},
};
inline constexpr Key kStdio[]{
    {"stdout", &kObject<kStream>, "A limit on standard output"},
    {"stderr", &kObject<kStream>, "A limit on standard error"},
};
inline constexpr Key kResources[]{
    {"wall_time_seconds", &kSeconds, "The longest that the tool may run"},
    {"cpu_seconds", &kSeconds, "The most processor time for each process"},
    {"max_file_size_bytes", &kCount, "The largest file that it may write"},
    {"max_output_bytes", &kCount, "The limit for each stream that stdio does not name"},
    {"memory_bytes", &kCount, "A memory limit", refused},
    {"max_processes", &kCount, "A limit on processes", refused},
    {"backend", &kWord, "Limits by cgroup", ignored, "auto portable"},
    {"fallback", &kWord, "What to do without cgroups", ignored, "warn_if_weaker"},
};
inline constexpr Key kCredentialUse[]{
    {"name", &kWord, "A name from command_policies.credentials", required},
    {"endpoint_policy", &kObject<kEndpointPolicy>, "Requests to deny, ask about or allow"},
};
inline constexpr Key kToolSandbox[]{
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
inline constexpr Key kToolEdge[]{
    {"sandbox", &kObject<kToolSandbox>, "What the tool gets from this caller"},
    {"invocation_policy", &kObject<kInvocationPolicy>, "Which launches this caller may make"},
};
inline constexpr Shape kBareSandbox{.type = Type::object, .keys = kToolSandbox, .short_for = "sandbox"};
inline constexpr Shape kDenied = choice("deny");
inline constexpr Key kTool[]{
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

inline constexpr Shape kCredentialType = choice("local-socket raw-file proxy");
inline constexpr Shape kSocketMode = choice("connect");
inline constexpr Key kToolCredential[]{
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
    {"tls_client_cert", &kWord, "A PEM certificate to show to the upstream"},
    {"tls_client_key", &kWord, "Its key, which the sandbox cannot read"},
};

inline constexpr Key kCommandPolicies[]{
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

}  // namespace cordon::keys
