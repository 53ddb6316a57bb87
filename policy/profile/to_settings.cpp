#include "policy/profile/to_settings.h"

#include "policy/profile/credentials.h"
#include "policy/profile/rollback.h"
#include "policy/rules/commands.h"
#include "policy/rules/host.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

namespace cordon {
namespace {

constexpr std::array<std::pair<std::string_view, Decision>, 3> kDecisions{
    {{"deny", Decision::deny}, {"approve", Decision::approve}, {"allow", Decision::allow}}};

const Origin& origin(const Node& node) {
  return node.source->origin;
}

std::optional<std::string> text(const Node& node) {
  return node ? std::optional(node.text) : std::nullopt;
}

std::optional<Sourced> sourced(const Node& node) {
  return node ? std::optional(Sourced{node.text, origin(node)}) : std::nullopt;
}

template <typename Integer = std::uint64_t>
std::optional<Integer> number(const Node& node) {
  return node ? std::optional(static_cast<Integer>(parse_unsigned(node.text).value_or(0))) : std::nullopt;
}

void append(Strings& target, const Node& list) {
  for (const Node& item : list.items) target.push_back(item.text);
}

void append(SourcedList& target, const Node& list) {
  for (const Node& item : list.items) target.push_back({item.text, origin(item)});
}

void append(std::vector<RestrictionSetting>& target, const Node& list) {
  for (const Node& item : list.items) target.push_back({item.text, origin(item), item.source->built_in});
}

// Single ports and pairs alike. Port 0 names no port on Linux.
void append(std::vector<PortRange>& target, const Node& list) {
  for (const Node& item : list.items) {
    const std::uint16_t first = *number<std::uint16_t>(item.items.empty() ? item : item.items.front());
    const std::uint16_t last = *number<std::uint16_t>(item.items.empty() ? item : item.items.back());
    if (first > last) throw item.error("a range of ports ends before it starts", "write [first, last]");
    if (last > 0) target.push_back({std::max<std::uint16_t>(first, 1), last, origin(item)});
  }
}

std::optional<Strings> strings(const Node& list) {
  if (!list) return std::nullopt;
  Strings values;
  append(values, list);
  return values;
}

void read_filesystem(const Node& node, FilesystemSettings& filesystem) {
  for (const auto& [key, access] :
       {std::pair{"allow", Access::readwrite}, {"read", Access::read}, {"write", Access::write}}) {
    for (const Node& item : node[key].items) filesystem.grants.push_back({item.text, access, false, origin(item)});
    for (const Node& item : node[std::string(key) + "_file"].items) {
      filesystem.grants.push_back({item.text, access, true, origin(item)});
    }
  }
  for (const auto& [key, scope] : {std::pair{"unix_socket", SocketScope::file},
                                   {"unix_socket_dir", SocketScope::directory},
                                   {"unix_socket_subtree", SocketScope::subtree}}) {
    for (const Node& item : node[key].items) filesystem.unix_sockets.push_back({item.text, scope, false, origin(item)});
    for (const Node& item : node[std::string(key) + "_bind"].items) {
      filesystem.unix_sockets.push_back({item.text, scope, true, origin(item)});
    }
  }
  append(filesystem.hide, node["deny"]);
  const std::size_t denied = filesystem.hide.size();
  append(filesystem.hide, node["mask"]);
  for (std::size_t at = denied; at < filesystem.hide.size(); ++at) filesystem.hide[at].masks = true;
  append(filesystem.protect, node["protect"]);
  append(filesystem.bypass, node["bypass_protection"]);
  append(filesystem.create_directories, node["create"]);
  filesystem.list_ancestors = node["list_ancestors"].is_true();
  append(filesystem.read_above, node["read_above"]);
  append(filesystem.quiet, node["suppress_save_prompt"]);
}

ApprovalRoute read_route(const Node& node) {
  return {node["backend"].text, number<unsigned>(node["timeout_secs"])};
}

// Only a policy that does nothing but deny lets the rest through by default, and in nono not even that.
std::optional<Decision> read_fallback(const Node& policy) {
  const Node& fallback = policy["default"]["decision"] ? policy["default"]["decision"] : policy["default"];
  for (const auto& [name, decision] : kDecisions) {
    if (fallback.text == name) return decision;
  }
  const bool lists_what_passes = policy["allow"] || !policy["approve"].items.empty();
  const bool nonos = !policy["deny"].items.empty() && policy.source->nono;
  return lists_what_passes || nonos ? std::optional(Decision::deny) : std::nullopt;
}

// A deny rule with a slip in its method would never match.
std::string method_of(const Node& rule) {
  std::string method = to_upper(rule["method"].text);
  if (method == "*" || std::ranges::all_of(method, [](char c) { return (c >= 'A' && c <= 'Z') || c == '-'; }))
    return method;
  throw rule["method"].error(fmt::format("\"{}\" is not an HTTP method", rule["method"].text),
                             "write one, such as GET, or *");
}

void add_endpoint_rules(const Node& list, Decision decision, EndpointPolicy& policy) {
  for (const Node& rule : list.items) {
    policy.rules.push_back({decision, method_of(rule), rule["path"].text, rule["reason"].text, read_route(rule)});
  }
}

void read_endpoints(const Node& owner, EndpointPolicy& policy) {
  const Node& node = owner["endpoint_policy"];
  for (const auto& [name, decision] : kDecisions) add_endpoint_rules(node[name], decision, policy);
  add_endpoint_rules(owner["endpoint_rules"], Decision::allow, policy);
  if (const auto fallback = read_fallback(node)) policy.fallback = fallback;
}

CredentialSetting read_credential(const Node& node) {
  CredentialSetting credential{.upstream = node["upstream"].text,
                               .credential_key = node["credential_key"].text,
                               .env_var = node["env_var"].text,
                               .base_url_env_var = node["base_url_env_var"].text,
                               .inject_mode = node["inject_mode"].text,
                               .inject_header = node["inject_header"].text,
                               .credential_format = node["credential_format"].text,
                               .path_pattern = node["path_pattern"].text,
                               .path_replacement = node["path_replacement"].text,
                               .query_param_name = node["query_param_name"].text,
                               .tls_ca = node["tls_ca"].text,
                               .origin = origin(node)};
  credential.options = read_route_options(node);
  read_endpoints(node, credential.endpoints);
  return credential;
}

// A host with endpoints becomes one URL glob for each.
void read_domains(const Node& list, SourcedList& domains) {
  for (const Node& item : list.items) {
    const std::string& host = item["domain"] ? item["domain"].text : item.text;
    if (item["endpoints"].items.empty()) domains.push_back({host, origin(item)});
    for (const Node& rule : item["endpoints"].items) {
      const std::string method = method_of(rule);
      if (method.empty()) throw rule.error("this endpoint has no method", "write one, such as GET, or *");
      const std::string& path = rule["path"].text;
      domains.push_back(
          {fmt::format("{} https://{}{}{}", method, host, path.starts_with('/') ? "" : "/", path), origin(item)});
    }
  }
}

void read_network(const Node& node, NetworkSettings& network) {
  const Node& block = node["block"];
  const Node& allow_all = node["allow_all"];
  if (block.is_true() && allow_all.is_true()) {
    throw allow_all.error("network.allow_all contradicts network.block of " + origin(block).text(),
                          "remove one of the two");
  }
  if (block || allow_all.is_true()) {
    network.block = block.is_true();
    network.block_origin = origin(block ? block : allow_all);
  }
  if (const auto profile = sourced(node["network_profile"])) network.network_profiles.push_back(*profile);
  read_domains(node["allow_domain"], network.allow_domains);
  append(network.deny_domains, node["deny_domain"]);
  append(network.credentials, node["credentials"]);
  append(network.optional_credentials, node["credentials_if_set"]);
  for (const Node& item : node["custom_credentials"].items)
    network.custom_credentials[item.key] = read_credential(item);
  append(network.open_ports, node["open_port"]);
  append(network.open_ports, node["open_port_range"]);
  append(network.listen_ports, node["listen_port"]);
  append(network.listen_ports, node["listen_port_range"]);
  append(network.connect_ports, node["connect_port"]);
  if (node["upstream_proxy"]) network.upstream.proxy = node["upstream_proxy"].text;
  append(network.upstream.bypass, node["upstream_bypass"]);
}

const std::string& variable_name(const std::string& name, const Node& place) {
  if (contains(name, "=")) throw place.error(fmt::format("\"{}\" cannot name a variable", name), "leave out the =");
  return name;
}

void read_environment(const Node& node, EnvironmentRules& environment) {
  if (node["allow_vars"]) environment.allow = strings(node["allow_vars"]);
  append(environment.deny, node["deny_vars"]);
  append(environment.forward, node["forward_vars"]);
  for (const Node& item : node["set_vars"].items) environment.set[variable_name(item.key, item)] = item.text;
}

void add_credential_use(const Node& item, std::vector<ToolCredentialUse>& uses) {
  const std::string& name = item["name"] ? item["name"].text : item.text;
  const auto found = std::ranges::find(uses, name, &ToolCredentialUse::name);
  read_endpoints(item, (found != uses.end() ? *found : uses.emplace_back(ToolCredentialUse{name})).endpoints);
}

void read_tool_sandbox(const Node& node, ToolSandboxSettings& sandbox) {
  append(sandbox.fs_read, node["fs_read"]);
  append(sandbox.fs_write, node["fs_write"]);
  append(sandbox.fs_read_file, node["fs_read_file"]);
  append(sandbox.fs_write_file, node["fs_write_file"]);
  append(sandbox.exec_paths, node["exec_paths"]);
  append(sandbox.argv_prepend, node["argv_prepend"]);
  for (const char* key : {"use_credentials", "credentials"}) {
    for (const Node& item : node[key].items) add_credential_use(item, sandbox.credentials);
  }
  sandbox.allow_raw_file_credentials_in_chain = node["allow_raw_file_credentials_in_chained_policy"].is_true();
  read_network(node["network"], sandbox.network);
  read_environment(node["environment"], sandbox.environment);
  const Node& resources = node["resources"];
  const auto output_limit = [&](std::string_view stream) {
    return number(node["stdio"][stream] ? node["stdio"][stream]["max_bytes"] : resources["max_output_bytes"]);
  };
  sandbox.limits.stdout_max_bytes = output_limit("stdout");
  sandbox.limits.stderr_max_bytes = output_limit("stderr");
  sandbox.limits.wall_time_seconds = number(resources["wall_time_seconds"]);
  sandbox.limits.cpu_seconds = number(resources["cpu_seconds"]);
  sandbox.limits.max_file_size_bytes = number(resources["max_file_size_bytes"]);
}

InvocationRule read_invocation_rule(const Node& node, Decision decision) {
  InvocationRule rule{.decision = decision,
                      .argv_exact = strings(node["argv"]["exact"]),
                      .argv_prefix = strings(node["argv"]["prefix"]),
                      .argv_contains = strings(node["argv"]["contains"]),
                      .reason = node["reason"].text,
                      .approval = read_route(node),
                      .contains_in_a_row = node.source->nono};
  for (const Node& matcher : node["env"].items) {
    Strings& values = rule.env_one_of[matcher.key];
    append(values, matcher["one_of"]);
    if (matcher["equals"]) values.push_back(matcher["equals"].text);
  }
  return rule;
}

ToolEdgeSettings read_edge(const Node& node, const Node& tool) {
  ToolEdgeSettings edge{.denied = node.text == "deny"};
  const bool only_rules = node["invocation_policy"] && !node["sandbox"];
  read_tool_sandbox((only_rules ? tool : node)["sandbox"], edge.sandbox);
  const Node& policy = node["invocation_policy"];
  for (const auto& [name, decision] : kDecisions) {
    for (const Node& rule : policy[name].items) edge.invocations.rules.push_back(read_invocation_rule(rule, decision));
  }
  edge.invocations.fallback = read_fallback(policy);
  return edge;
}

ToolSettings read_tool(const Node& node) {
  if (contains(node.key, "/") || node.key == "." || node.key == "..") {
    throw node.error(fmt::format("\"{}\" cannot name a command", node.key), "use its bare name, and set `executable`");
  }
  ToolSettings tool{.executable = node["executable"].text,
                    .allow_writable_executable = node["allow_writable_executable"].is_true(),
                    .origin = origin(node)};
  append(tool.can_use, node["can_use"]);
  if (node["sandbox"] || node["invocation_policy"]) tool.sandbox = read_edge(node, node);
  for (const Node& caller : node["from"].items) tool.from[caller.key] = read_edge(caller, node);
  return tool;
}

// `names` are in the order of the enumerators, and the table of keys allows no other.
template <typename Type>
Type type_of(const Node& node, std::initializer_list<std::string_view> names) {
  if (!node["type"]) throw node.error(fmt::format("\"{}\" lacks \"type\"", node.key), "add it");
  return static_cast<Type>(std::ranges::find(names, node["type"].text) - names.begin());
}

void read_broker(const Node& rules, BrokerSettings& broker) {
  const Node& node = rules["command_policies"];
  for (const Node& item : node["commands"].items) broker.tools[item.key] = read_tool(item);
  // A caller may be a command that only another profile lists, but a slip here would pass over a "deny".
  for (const Node& item : node["commands"].items) {
    for (const Node& caller : item["from"].items) {
      if (caller.key != kSessionCaller && !broker.tools.contains(caller.key) && nearest(caller.key, {kSessionCaller}))
        throw caller.error(fmt::format("there is no caller \"{}\"", caller.key), "did you mean \"session\"?");
    }
  }
  for (const Node& item : node["credentials"].items) {
    broker.credentials[item.key] = {type_of<ToolCredentialSetting::Type>(item, {"local-socket", "raw-file", "proxy"}),
                                    item["path"].text, read_credential(item)};
  }
  append(broker.executable_dirs, node["executable_dirs"]);
  broker.allow_writable_executables = node["allow_writable_executables"].is_true();
  append(broker.blocked_commands, rules["commands"]["deny"]);
  append(broker.allowed_commands, rules["commands"]["allow"]);
}

void read_approvals(const Node& node, ApprovalRules& approvals) {
  approvals.capability_elevation = node["capability_elevation"].is_true();
  approvals.defaults = read_route(node["approval_defaults"]);
  for (const Node& item : node["approval_backends"].items) {
    approvals.backends[item.key] = {type_of<ApprovalBackend::Type>(item, {"terminal", "webhook", "chain"}),
                                    item["url"].text, number<unsigned>(item["timeout_secs"]),
                                    item["mode"].text == "any", strings(item["backends"]).value_or(Strings{})};
  }
}

ContainerSettings read_container(const Node& node) {
  ContainerSettings container{text(node["image"]), text(node["network"]), text(node["user"]), text(node["memory"]),
                              text(node["cpus"])};
  for (const Node& mount : node["mounts"].items) {
    container.mounts.push_back({mount["source"].text, mount["target"].text, mount["writable"].is_true()});
  }
  container.runtime = text(node["runtime"]);
  return container;
}

Access read_access(const Node& node) {
  if (node.text == "none") return Access::none;
  if (node.text == "read") return Access::read;
  return node.text == "write" ? Access::write : Access::readwrite;
}

}  // namespace

Settings settings_from(const Node& rules) {
  Settings settings;
  settings.mode = sourced(rules["sandbox_mode"]);
  settings.tier = sourced(rules["isolation"]["tier"]);
  settings.watch = sourced(rules["watch"]);
  if (const Node& worktree = rules["workflow"]["worktree_isolation"]; worktree.is_true()) {
    settings.worktree = origin(worktree);
  }
  settings.container = read_container(rules["isolation"]["container"]);
  settings.workdir_access = read_access(rules["workdir"]["access"]);
  settings.scratch = rules["scratch"].is_true();
  settings.private_tmp = rules["private_tmp"].is_true();
  settings.allow_gpu = rules["allow_gpu"].is_true();
  settings.tool_config = !rules["tool_config"] || rules["tool_config"].is_true();
  settings.agent_hooks = !rules["agent_hooks"] || rules["agent_hooks"].is_true();
  settings.keep_processes = rules["keep_processes"].is_true();
  if (const Node& sign = rules["git"]["sign"]) settings.git.sign = sign.is_true();
  settings.git.fetch = rules["git"]["fetch"].is_true();
  append(settings.git.push, rules["git"]["push"]);
  append(settings.waive, rules["waive"]);
  append(settings.command_args, rules["command_args"]);
  read_filesystem(rules["filesystem"], settings.filesystem);
  read_network(rules["network"], settings.network);
  read_environment(rules["environment"], settings.environment);
  for (const Node& item : rules["env_credentials"].items) {
    settings.environment.secrets[variable_name(item.text, item)] = item.key;
  }
  read_broker(rules, settings.broker);
  read_logins(rules, read_endpoints, settings);
  read_approvals(rules["security"], settings.approvals);
  read_rollback(rules, settings.rollback);
  for (const Node& origin : rules["open_urls"]["allow_origins"].items) {
    const auto url = Url::parse(origin.text);
    if (!url || url->target != "/")
      settings.notices.push_back("open_urls: \"" + origin.text +
                                 "\" is not an origin like https://example.com, so it opens nothing");
  }
  append(settings.open_urls.allow_origins, rules["open_urls"]["allow_origins"]);
  settings.open_urls.allow_localhost = rules["open_urls"]["allow_localhost"].is_true();
  return settings;
}

}  // namespace cordon
