#include "policy/build/tools.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/file.h"
#include "policy/build/file_rules.h"
#include "policy/build/git_layout.h"
#include "policy/build/network_rules.h"
#include "policy/build/toolchains.h"
#include "policy/profile/profile.h"
#include "policy/rules/commands.h"
#include "policy/rules/environment.h"
#include "policy/rules/git_access.h"
#include "policy/rules/git_environment.h"

namespace cordon {
namespace {

// Readable, but not executable.
constexpr std::array kBaseline{
    "/usr", "/lib", "/lib64", "/etc", "/etc/resolv.conf", "/nix/store", "/sys/devices/system/cpu"};

using CredentialType = ToolCredentialSetting::Type;

// The policy under which `caller` runs `tool`. Null if it may not.
const ToolEdgeSettings* find_edge(const BrokerSettings& broker, const std::string& tool, const std::string& caller) {
  const auto found = broker.tools.find(tool);
  if (found == broker.tools.end()) return nullptr;
  if (caller != kSessionCaller) {
    const auto calling = broker.tools.find(caller);
    if (calling == broker.tools.end() || std::ranges::count(calling->second.can_use, tool) == 0) return nullptr;
  }
  const ToolSettings& settings = found->second;
  const auto edge = settings.from.find(caller);
  const ToolEdgeSettings* chosen = edge != settings.from.end() ? &edge->second
                                   : settings.sandbox          ? &*settings.sandbox
                                                               : nullptr;
  return chosen == nullptr || chosen->denied ? nullptr : chosen;
}

std::optional<std::string> credential_path(const ToolCredentialSetting& credential, const HostEnv& host,
                                           const std::string& workspace) {
  const auto path = expand_variables(credential.path, host, workspace, "");
  if (!path || path->empty()) return std::nullopt;
  return canonical_path(join_path(workspace, *path));
}

std::string find_tool(const std::string& name, const ToolSettings& tool, const BrokerSettings& broker,
                      const Policy& session, const HostEnv& host) {
  const auto expand = [&](const std::string& text) {
    return expand_variables(text, host, session.workspace, "").value_or("");
  };
  if (!tool.executable.empty()) {
    const std::string path = join_path(session.workspace, expand(tool.executable));
    return is_executable_file(path) ? path : "";
  }
  Strings directories;
  for (const std::string& directory : broker.executable_dirs) directories.push_back(expand(directory));
  directories.push_back(host.get("PATH"));
  return find_trusted_program(name, join(directories, ":"), [](const std::string&) { return false; }).value_or("");
}

// The `@git:` tokens rest on the layout that was confirmed, and on the user's own config: never on the repository's.
Strings expand_tokens(const Strings& paths, const Policy& session, const HostEnv& host) {
  Strings expanded;
  const bool in_repository =
      session.repository && session.repository->confirmed && !is_within(host.home, session.repository->toplevel);
  for (const std::string& path : paths) {
    if (path == "@git:config-files") {
      const GitUserFiles files = git_user_files(host);
      expanded.insert(expanded.end(), files.configs.begin(), files.configs.end());
      expanded.insert(expanded.end(), files.data.begin(), files.data.end());
    } else if (path == "@git:common-dir" || path == "@git:toplevel") {
      if (in_repository)
        expanded.push_back(path == "@git:toplevel" ? session.repository->toplevel : session.repository->common_dir);
    } else if (path.starts_with("@git:")) {
      throw Error("unknown-token", "there is no path token " + path,
                  "use @git:config-files, @git:common-dir or @git:toplevel");
    } else {
      expanded.push_back(path);
    }
  }
  return expanded;
}

class ToolPolicyBuilder {
 public:
  ToolPolicyBuilder(const Policy& session, const Settings& asked, const HostEnv& host, const std::string& name,
                    const std::string& caller, const ToolSandboxSettings& settings)
      : session_(session),
        asked_(asked),
        host_(host),
        caller_(caller),
        settings_(settings),
        origin_{Origin::Kind::tool, name} {
    policy_.name = name;
    policy_.commands = session.commands;
    policy_.rollback = session.rollback;
    policy_.waivers = session.waivers;
    policy_.mode = session.mode;
    // An agent's profile watches every open for the agent's sake, which would only slow its tools.
    const bool watch_asked = asked.watch && asked.watch->origin.is_flag();
    policy_.watch = watch_asked ? session.watch : std::min(session.watch, Watch::writes);
    policy_.workspace = session.workspace;
    policy_.repository = session.repository;
    policy_.run_dir = session.run_dir;
    policy_.files.read_only = session.files.read_only;
  }

  ToolPolicy build(const std::string& executable, const std::string& tmpdir) {
    policy_.executable = canonical_path(executable);
    policy_.tmpdir = tmpdir;
    // The caller chooses neither: both decide which programs and configuration the tool trusts.
    const Writable writable = [this](const std::string& path) { return session_.may_write(path); };
    policy_.environment = {{"PATH", session_.shim_dir() + ":" + trusted_search_path(host_.get("PATH"), writable)},
                           {"HOME", host_.home},
                           {"TMPDIR", tmpdir},
                           {"CORDON_SANDBOX", std::string(mode_name(session_.mode))}};
    add_network_and_credentials();
    for (const auto& [name, value] : settings_.environment.set) {
      policy_.environment[name] = expand_variables(value, host_, policy_.workspace, tmpdir).value_or(value);
    }
    add_files(executable, writable);
    if (policy_.files.hides_by_name && policy_.watch != Watch::none) policy_.watch = Watch::all;
    return {std::move(policy_), settings_.environment, settings_.argv_prepend, settings_.limits};
  }

 private:
  const ToolCredentialSetting& find_credential(const std::string& name) const {
    const auto found = asked_.broker.credentials.find(name);
    if (found == asked_.broker.credentials.end()) {
      throw Error("unknown-credential", origin_.text() + " uses the credential " + name + ", which is not defined",
                  "define it under command_policies.credentials");
    }
    if (found->second.type == CredentialType::raw_file && caller_ != kSessionCaller &&
        !settings_.allow_raw_file_credentials_in_chain) {
      throw Error("raw-credential-in-chain",
                  origin_.text() + " would hold the file credential " + name + " when run by " + caller_,
                  "set allow_raw_file_credentials_in_chained_policy if that is meant");
    }
    return found->second;
  }

  void add_network_and_credentials() {
    const NetworkSettings& outer = asked_.network;
    NetworkSettings network = settings_.network;
    network.deny_domains.insert(network.deny_domains.end(), outer.deny_domains.begin(), outer.deny_domains.end());
    network.upstream = outer.upstream;
    Strings own_files;
    for (const ToolCredentialUse& use : settings_.credentials) {
      const ToolCredentialSetting& credential = find_credential(use.name);
      if (credential.type == CredentialType::proxy) {
        CredentialSetting& route = network.custom_credentials[use.name] = credential.route;
        if (!use.endpoints.rules.empty() || use.endpoints.fallback) route.endpoints = use.endpoints;
        network.credentials.push_back({use.name, origin_});
      } else if (const auto path = credential_path(credential, host_, session_.workspace)) {
        if (credential.type == CredentialType::local_socket)
          policy_.files.sockets.push_back({.path = *path, .origin = origin_});
        if (credential.type == CredentialType::raw_file) own_files.push_back(*path);
        if (credential.type == CredentialType::raw_file) grants_.push_back({*path, Access::read, true, origin_});
        if (!credential.route.env_var.empty()) policy_.environment[credential.route.env_var] = *path;
      }
    }
    if (outer.block == true && outer.block_origin.is_flag()) network = {};
    policy_.network = resolve_network(network, host_, false);
    policy_.network.secret_variables = session_.network.secret_variables;
    policy_.network.secret_files = session_.network.secret_files;
    for (const std::string& file : own_files) std::erase(policy_.network.secret_files, file);
  }

  void add_grants(const Strings& paths, Access access) {
    // A token may stand for files and directories alike, so the disk decides which each is.
    for (const std::string& path : expand_tokens(paths, session_, host_)) {
      // The session may make it, as it would a build's output directory, before the tool starts.
      const std::string place = canonical_path(
          join_path(policy_.workspace, expand_variables(path, host_, policy_.workspace, policy_.tmpdir).value_or("/")));
      const bool may_appear = is_within(place, policy_.workspace) && session_.may_write(place);
      grants_.push_back({.path = path, .access = access, .origin = origin_, .may_appear = may_appear});
    }
  }

  void add_files(const std::string& executable, const Writable& session_writes) {
    for (const char* path : kBaseline)
      grants_.push_back({path, Access::read, false, Origin::own("the tools' baseline")});
    add_grants(settings_.fs_read, Access::read);
    add_grants(settings_.fs_read_file, Access::read);
    add_grants(settings_.fs_write, Access::readwrite);
    for (const std::string& path : expand_tokens(settings_.fs_write_file, session_, host_)) {
      grants_.push_back({path, Access::readwrite, true, origin_});
    }
    FileRuleBuilder rules(policy_, host_, session_writes);
    rules.grant_devices(false);
    rules.grant_own_directory(policy_.tmpdir, Access::readwrite, "TMPDIR");
    rules.grant_own_directory(policy_.public_dir(), Access::read, "cordon's shims");
    rules.grant_settings(grants_, {});
    rules.grant_support(program_installation(executable, host_, rules.writable()), "the tool's installation");
    rules.grant_support(certificate_paths(host_.variables), "a certificate variable");
    for (const auto& [name, value] : certificate_variables(host_.variables)) policy_.environment.emplace(name, value);

    Strings programs = script_interpreters(executable, policy_.environment.at("PATH"));
    programs.insert(programs.end(), {executable, "/proc/self/exe"});
    for (const std::string& program : Strings(programs)) {
      if (const auto loader = elf_interpreter(program)) programs.push_back(*loader);
    }
    for (const std::string& path : settings_.exec_paths) {
      if (const auto expanded = expand_variables(path, host_, policy_.workspace, policy_.tmpdir)) {
        programs.push_back(join_path(policy_.workspace, *expanded));
      }
    }
    rules.grant_execution_only_of(programs, origin_);
    // The session's own bypasses are its own: what is protected by default stays protected from a tool.
    FilesystemSettings restrictions = asked_.filesystem;
    restrictions.bypass.clear();
    rules.restrict_and_finish(restrictions, origin_);
    // So that the session stays free to rename a directory of its own that the tool may write.
    for (Grant& grant : policy_.files.grants) {
      if (grant.kind == GrantKind::tree && includes(grant.access, Access::write) &&
          decide_name(session_.files, grant.path).allowed()) {
        grant.movable = true;
      }
    }
  }

  const Policy& session_;
  const Settings& asked_;
  const HostEnv& host_;
  const std::string& caller_;
  const ToolSandboxSettings& settings_;
  Origin origin_;
  Policy policy_;
  std::vector<GrantSetting> grants_;
};

void require_unwritable(const std::string& name, const std::string& executable, const Policy& session,
                        const Tools& tools, const HostEnv& host) {
  const auto anyone_writes = [&](const std::string& path) {
    for (const auto& [ignored, tool] : tools) {
      for (const auto& [caller, edge] : tool.by_caller) {
        if (edge.policy.may_write(path)) return true;
      }
    }
    return session.may_write(path);
  };
  Strings programs = script_interpreters(executable, trusted_search_path(host.get("PATH"), anyone_writes));
  programs.push_back(executable);
  for (const std::string& program : programs) {
    const CanonicalPath traced = trace_path(program);
    if (anyone_writes(traced.path) || std::ranges::any_of(traced.links, anyone_writes)) {
      throw Error("tool-writable", "the tool " + name + " runs " + program + ", which a sandbox could change",
                  "install it outside the writable paths, or name another with `executable`");
    }
  }
}

void require_sockets_closed(const BrokerSettings& broker, const Policy& session, const HostEnv& host) {
  for (const auto& [name, credential] : broker.credentials) {
    const auto path = credential.type == CredentialType::local_socket
                          ? credential_path(credential, host, session.workspace)
                          : std::nullopt;
    if (const SocketGrant* grant = path ? find_socket_grant(session.files, *path, false) : nullptr) {
      throw Error("credential-exposed",
                  grant->origin.text() + " opens " + *path + " to the session, but it is the tool credential " + name,
                  "remove one of the two");
    }
  }
}

}  // namespace

CommandRules command_rules(const BrokerSettings& broker) {
  CommandRules commands;
  Strings callers{kSessionCaller};
  for (const auto& entry : broker.tools) callers.push_back(entry.first);
  for (const auto& [name, tool] : broker.tools) {
    ToolRules& rules = commands.tools[name] = {tool.origin};
    for (const std::string& caller : callers) {
      if (const ToolEdgeSettings* edge = find_edge(broker, name, caller)) rules.by_caller[caller] = edge->invocations;
    }
  }
  for (const auto& [name, origin] : broker.blocked_commands) commands.blocked.emplace(name, origin);
  std::erase_if(commands.blocked, [&](const auto& block) {
    return !block.second.is_flag() && std::ranges::count(broker.allowed_commands, block.first) > 0;
  });
  return commands;
}

void add_tools(Policy& session, const Settings& asked, const HostEnv& host) {
  if (session.shims.empty()) return;
  const BrokerSettings& broker = asked.broker;
  require_sockets_closed(broker, session, host);
  Tools tools;
  std::map<std::string, std::string> found;
  std::size_t edges = 0;
  for (const std::string& name : brokered_names(session.commands)) {
    const auto settings = broker.tools.find(name);
    const std::string& executable = found[name] =
        find_tool(name, settings == broker.tools.end() ? ToolSettings{} : settings->second, broker, session, host);
    Tool& tool = tools[name];
    if (executable.empty()) continue;
    tool.executable = canonical_path(executable);
    if (settings == broker.tools.end()) continue;
    for (const auto& [caller, invocations] : session.commands.tools.at(name).by_caller) {
      const ToolEdgeSettings* edge = find_edge(broker, name, caller);
      const std::string tmpdir = session.run_dir + "/tmp-" + std::to_string(edges++);
      tool.by_caller.emplace(
          caller, ToolPolicyBuilder(session, asked, host, name, caller, edge->sandbox).build(executable, tmpdir));
    }
  }
  for (const auto& [name, tool] : tools) {
    if (tool.by_caller.empty() || broker.allow_writable_executables || broker.tools.at(name).allow_writable_executable)
      continue;
    require_unwritable(name, found[name], session, tools, host);
  }
  if (const auto git = tools.find("git");
      git != tools.end() && session.git_access && session.git_access->serves_signing) {
    for (auto& [caller, edge] : git->second.by_caller)
      add_git_config(edge.policy.environment, "include.path", git_signing_config(session));
  }
  session.tools = std::make_shared<const Tools>(std::move(tools));
}

void withhold_tool_credentials(const Settings& settings, const HostEnv& host, const std::string& workspace,
                               NetworkPolicy& network) {
  for (const auto& [name, credential] : settings.broker.credentials) {
    if (!credential.route.env_var.empty()) network.secret_variables.push_back(credential.route.env_var);
    const std::string& key = credential.route.credential_key;
    if (key.starts_with("env://")) network.secret_variables.push_back(key.substr(6));
    ToolCredentialSetting file = credential;
    if (key.starts_with("file://")) file.path = key.substr(7);
    if (credential.type != CredentialType::raw_file && !key.starts_with("file://")) continue;
    if (const auto path = credential_path(file, host, workspace)) network.secret_files.push_back(*path);
  }
}

}  // namespace cordon
