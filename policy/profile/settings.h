#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"

// What config.json, the profiles and the flags ask for, merged, before anything is looked up on disk.
// Paths still hold their ~ and $VARIABLES. Every `origin` is for people: "--read", "profile claude".
namespace cordon {

struct Sourced {
  std::string value;
  std::string origin;
};
using SourcedList = std::vector<Sourced>;

enum class Access : std::uint8_t { none = 0, read = 1, write = 2, readwrite = 3 };

constexpr bool includes(Access held, Access wanted) {
  return (static_cast<unsigned>(held) & static_cast<unsigned>(wanted)) == static_cast<unsigned>(wanted);
}

constexpr Access operator|(Access a, Access b) {
  return static_cast<Access>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}

struct GrantSetting {
  std::string path;
  Access access = Access::read;
  bool single_file = false;
  std::string origin;
  bool from_flag = false;   // taken literally, relative to the current directory; missing is an error
  bool may_appear = false;  // kept although it is missing at the start
};

struct RestrictionSetting {
  std::string pattern;  // a path or a glob; relative to the workspace, or to the current directory if from a flag
  std::string origin;
  bool built_in = false;  // from one of cordon's own groups
  bool from_flag = false;
};

enum class SocketScope : std::uint8_t { file, directory, subtree };

struct SocketSetting {
  std::string path;
  SocketScope scope = SocketScope::file;
  bool bind = false;
  std::string origin;
  bool from_flag = false;
};

struct FilesystemSettings {
  std::vector<GrantSetting> grants;
  std::vector<RestrictionSetting> hide;  // filesystem.deny
  std::vector<RestrictionSetting> protect;
  std::vector<RestrictionSetting> bypass;
  std::vector<SocketSetting> unix_sockets;
  Strings create_directories;  // filesystem.create: made before the run, so that they can be granted
  Strings quiet;               // filesystem.suppress_save_prompt: refusals that the footer leaves out
};

enum class Decision : std::uint8_t { deny, approve, allow };

// How a rule whose decision is `approve` is asked.
struct ApprovalRoute {
  std::string backend;
  std::optional<unsigned> timeout_seconds;
};

struct EndpointRule {
  Decision decision = Decision::allow;
  std::string method;  // "*" for any
  std::string path;    // `*` is one segment, `**` any number
  std::string reason;
  ApprovalRoute approval;
};

struct EndpointPolicy {
  std::vector<EndpointRule> rules;
  std::optional<Decision> fallback;  // unset: deny if there is an allow rule, else allow
};

struct CredentialSetting {
  std::string upstream;
  std::string credential_key;
  std::string env_var;
  std::string base_url_env_var;
  std::string inject_mode;
  std::string inject_header;
  std::string credential_format;
  std::string path_pattern;
  std::string path_replacement;
  std::string query_param_name;
  std::string tls_ca;
  EndpointPolicy endpoints;  // endpoint_rules and endpoint_policy
  std::string origin;
};

struct PortRange {
  std::uint16_t first = 0;
  std::uint16_t last = 0;
  std::string origin;
};

struct NetworkSettings {
  bool observe = false;       // run the proxy even with no host allowed, to see which are asked for
  std::optional<bool> block;  // false with no host named is an open network
  std::string block_origin;
  SourcedList network_profiles;
  SourcedList allow_domains;
  SourcedList deny_domains;
  SourcedList credentials;           // services in use
  SourcedList optional_credentials;  // network.credentials_if_set: in use only when their key is there
  SourcedList allow_endpoints;       // SERVICE:METHOD:GLOB
  std::map<std::string, CredentialSetting> custom_credentials;
  std::vector<PortRange> open_ports;
  std::vector<PortRange> listen_ports;
  std::vector<PortRange> connect_ports;  // direct TCP to any address that is not the host's own
  std::optional<std::string> upstream_proxy;
  Strings upstream_bypass;
  std::uint16_t proxy_port = 0;
};

struct EnvironmentSettings {
  std::optional<Strings> allow;  // names or wildcards; when set, nothing else passes
  Strings deny;
  Strings forward;  // --env and environment.forward_vars: passed even if they look like secrets
  std::map<std::string, std::string> set;
  std::map<std::string, std::string> secrets;  // variable name -> credential key; the real value is handed over
};

struct InvocationRule {
  Decision decision = Decision::allow;
  std::optional<Strings> argv_exact;
  std::optional<Strings> argv_prefix;
  std::optional<Strings> argv_contains;
  std::map<std::string, Strings> env_one_of;  // an empty list asks only that the variable is set
  std::string reason;
  ApprovalRoute approval;
};

struct ToolCredentialUse {
  std::string name;
  EndpointPolicy endpoints;
};

struct ToolSandboxSettings {
  Strings fs_read;
  Strings fs_write;
  Strings fs_read_file;
  Strings fs_write_file;
  Strings exec_paths;
  Strings argv_prepend;
  std::vector<ToolCredentialUse> credentials;  // use_credentials and credentials
  bool allow_raw_file_credentials_in_chain = false;
  NetworkSettings network;
  EnvironmentSettings environment;
  std::optional<std::uint64_t> stdout_max_bytes;
  std::optional<std::uint64_t> stderr_max_bytes;
  std::optional<std::uint64_t> wall_time_seconds;
  std::optional<std::uint64_t> cpu_seconds;
  std::optional<std::uint64_t> max_file_size_bytes;
};

// One way into a tool: from.CALLER, or the tool's own `sandbox`.
struct ToolEdgeSettings {
  bool denied = false;
  ToolSandboxSettings sandbox;
  std::vector<InvocationRule> rules;
  std::optional<Decision> fallback;  // unset: deny if there is an allow rule, else allow
};

struct ToolSettings {
  std::string executable;
  bool allow_writable_executable = false;
  Strings can_use;
  std::optional<ToolEdgeSettings> sandbox;
  std::map<std::string, ToolEdgeSettings> from;
  std::string origin;
};

struct ToolCredentialSetting {
  std::string type;  // local-socket, raw-file or proxy
  std::string path;
  CredentialSetting route;  // env_var for every type, the rest for proxy
};

struct BrokerSettings {
  std::map<std::string, ToolSettings> tools;
  std::map<std::string, ToolCredentialSetting> credentials;
  Strings executable_dirs;
  bool allow_writable_executables = false;
  SourcedList blocked_commands;  // commands.deny
  Strings allowed_commands;      // commands.allow: lifts a block
};

struct ApprovalBackendSetting {
  std::string type;  // terminal, webhook or chain
  std::string url;
  std::optional<unsigned> timeout_seconds;
  std::string mode;  // chain: all or any
  Strings backends;
};

struct ApprovalSettings {
  bool capability_elevation = false;
  std::map<std::string, ApprovalBackendSetting> backends;
  ApprovalRoute defaults;
};

struct RollbackSettings {
  bool enabled = false;
  Strings exclude_patterns;  // path components
  Strings exclude_globs;     // file names
};

struct OpenUrlSettings {
  Strings allow_origins;
  bool allow_localhost = false;
};

struct MountSetting {
  std::string source;
  std::string target;
  bool writable = false;
};

struct ContainerSettings {
  std::optional<std::string> image;
  std::optional<std::string> network;
  std::optional<std::string> user;
  std::optional<std::string> memory;
  std::optional<std::string> cpus;
  std::vector<MountSetting> mounts;
  std::optional<std::string> runtime;
};

struct Settings {
  std::string profile;                // its name or file
  bool profile_from_command = false;  // nobody named it: the command's name did
  Strings notices;                    // shown once, in the banner

  std::optional<Sourced> mode;
  std::optional<Sourced> tier;
  std::optional<Sourced> watch;
  std::optional<Sourced> worktree;  // set when a worktree is asked for
  ContainerSettings container;

  std::optional<std::string> workdir;
  Access workdir_access = Access::readwrite;
  bool scratch = false;
  bool private_tmp = false;
  bool allow_gpu = false;
  bool keep_processes = false;
  bool supervised = true;  // false for `cordon wrap`
  Strings waive;
  Strings command_options;  // put before the command's own arguments
  Strings command_args;     // put after the command's own arguments

  FilesystemSettings filesystem;
  NetworkSettings network;
  EnvironmentSettings environment;
  BrokerSettings broker;
  ApprovalSettings approvals;
  RollbackSettings rollback;
  OpenUrlSettings open_urls;
};

}  // namespace cordon
