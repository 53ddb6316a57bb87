#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "policy/rules/policy.h"

// What config.json, the profiles and the flags ask for, merged, before anything is looked up on disk.
// Paths still hold their ~ and $VARIABLES.
namespace cordon {

using SourcedList = std::vector<Sourced>;

struct GrantSetting {
  std::string path;
  Access access = Access::read;
  bool single_file = false;
  Origin origin;
  bool from_flag = false;   // taken literally, relative to the current directory; missing is an error
  bool may_appear = false;  // kept although it is missing at the start
};

struct RestrictionSetting {
  std::string pattern;  // a path or a glob; relative to the workspace, or to the current directory if from a flag
  Origin origin;
  bool built_in = false;  // from one of cordon's own groups
  bool from_flag = false;
  bool masks = false;  // of a hidden path: where a copy without its secrets can be served, it is
};

struct SocketSetting {
  std::string path;
  SocketScope scope = SocketScope::file;
  bool bind = false;
  Origin origin;
  bool from_flag = false;
};

struct FilesystemSettings {
  std::vector<GrantSetting> grants;
  std::vector<RestrictionSetting> hide;  // filesystem.deny and filesystem.mask
  std::vector<RestrictionSetting> protect;
  std::vector<RestrictionSetting> bypass;
  std::vector<SocketSetting> unix_sockets;
  Strings read_above;          // names to read in each directory above the workspace
  Strings create_directories;  // filesystem.create: made before the run, so that they can be granted
  Strings quiet;               // filesystem.suppress_save_prompt: refusals that the footer leaves out
  bool list_ancestors = false;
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
  Origin origin;
  std::shared_ptr<const RouteOptions> options;
};

struct LoginSettings;

struct NetworkSettings {
  bool observe = false;       // run the proxy even with no host allowed, to see which are asked for
  std::optional<bool> block;  // false with no host named is an open network
  Origin block_origin;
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
  UpstreamChoice upstream;
  std::uint16_t proxy_port = 0;
  std::shared_ptr<const LoginSettings> logins;
  bool shield_login = false;
  bool allow_other_logins = false;
  bool hosts_are_whole = false;  // an optional credential adds no host to those that are named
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
  EnvironmentRules environment;
  ToolLimits limits;
};

// One way into a tool: from.CALLER, or the tool's own `sandbox`.
struct ToolEdgeSettings {
  bool denied = false;
  ToolSandboxSettings sandbox;
  InvocationPolicy invocations;
};

struct ToolSettings {
  std::string executable;
  bool allow_writable_executable = false;
  Strings can_use;
  std::optional<ToolEdgeSettings> sandbox;
  std::map<std::string, ToolEdgeSettings> from;
  Origin origin;
};

struct ToolCredentialSetting {
  enum class Type : std::uint8_t { local_socket, raw_file, proxy };

  Type type = Type::proxy;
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

struct GitSettings {
  std::optional<bool> sign;
  bool fetch = false;
  SourcedList push;
};
struct OtlpSettings;
struct ProjectPolicy;

struct Settings {
  std::string profile;                           // its name or file
  bool profile_from_command = false;             // nobody named it: the command's name did
  Strings notices;                               // shown once, in the banner
  Strings profiles;                              // each that was merged by name, where `profile` lists several
  std::shared_ptr<const Ceiling> ceiling;        // null until it is loaded, and where there is none
  std::shared_ptr<const ProjectPolicy> project;  // null unless one is trusted
  std::shared_ptr<const OtlpSettings> otlp;      // config.json's

  std::optional<Sourced> mode;
  std::optional<Sourced> tier;
  std::optional<Sourced> watch;
  std::optional<Origin> worktree;  // set when a worktree is asked for
  ContainerSettings container;

  std::optional<std::string> workdir;
  Access workdir_access = Access::readwrite;
  bool scratch = false;
  bool private_tmp = false;
  bool allow_gpu = false;
  bool tool_config = true;
  bool keep_processes = false;
  bool preload = true;
  bool acp = false;
  bool agent_hooks = true;
  bool supervised = true;  // false for `cordon wrap`
  Strings waive;
  Strings command_options;  // put before the command's own arguments
  Strings command_args;     // put after the command's own arguments

  FilesystemSettings filesystem;
  NetworkSettings network;
  EnvironmentRules environment;
  BrokerSettings broker;
  ApprovalRules approvals;
  RollbackRules rollback;
  OpenUrlRules open_urls;
  GitSettings git;
};

}  // namespace cordon
