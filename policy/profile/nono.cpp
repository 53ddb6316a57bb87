#include "policy/profile/nono.h"

#include <algorithm>
#include <array>
#include <memory>

#include <fmt/format.h>

#include "base/file.h"
#include "base/path.h"
#include "base/wildcard.h"
#include "policy/profile/edit.h"
#include "policy/profile/store.h"

namespace cordon {
namespace {

constexpr std::array kPathVariables{"HOME", "WORKDIR", "TMPDIR", "UID", "XDG_*", "NONO_CONFIG", "NONO_PACKAGES"};
// Each makes an interpreter load code that the variable names.
constexpr std::array kInterpreterVariables{"NODE_OPTIONS",
                                           "NODE_PATH",
                                           "BUN_OPTIONS",
                                           "PYTHONPATH",
                                           "PYTHONHOME",
                                           "PYTHONSTARTUP",
                                           "PYTHONUSERBASE",
                                           "PYTHONWARNINGS",
                                           "PERL5OPT",
                                           "PERL5LIB",
                                           "PERLLIB",
                                           "RUBYOPT",
                                           "RUBYLIB",
                                           "GEM_PATH",
                                           "GEM_HOME",
                                           "JAVA_TOOL_OPTIONS",
                                           "_JAVA_OPTIONS",
                                           "JDK_JAVA_OPTIONS",
                                           "DOTNET_STARTUP_HOOKS",
                                           "GOFLAGS",
                                           "BASH_ENV",
                                           "ENV"};

bool from_nono(const Node& node) {
  return node.source && node.source->nono;
}

// In nono every other dollar sign stands for itself, and TMPDIR is the host's.
std::string respelled(std::string_view text, const HostEnv& host, bool other_variables) {
  std::string result;
  for (std::size_t dollar = text.find('$'); dollar != std::string_view::npos; dollar = text.find('$')) {
    result += text.substr(0, dollar);
    text.remove_prefix(dollar + 1);
    const std::size_t braces = text.starts_with('{') ? 1 : 0;
    const std::string_view name = text.substr(
        braces,
        text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_", braces) - braces);
    if (name == "TMPDIR") {
      result += without_variables(host.get("TMPDIR").starts_with('/') ? host.get("TMPDIR") : "/tmp");
      text.remove_prefix(std::min(text.size(), name.size() + 2 * braces));
    } else {
      result += other_variables || matches_any(kPathVariables, name) ? "$" : "$$";
    }
  }
  return result.append(text);
}

void reconcile_block(const Node& base, Node& later, Strings& notices) {
  const Node& block = later["block"];
  if (!base["block"].is_true() || !block || block.is_true()) return;
  const std::string blocker = base["block"].source->origin.text();
  notices.push_back(notice_at(block, from_nono(block)
                                         ? "block: false has no effect, since " + blocker + " blocks the network"
                                         : "block: false opens the network that " + blocker + " blocks"));
  if (from_nono(block)) remove_member(later, "block");
}

void reconcile_credentials(Node& base, Node& later, Strings& notices) {
  const Node& list = later["credentials"];
  if (list && list.items.empty() && from_nono(list)) {
    remove_member(base, "credentials");
    remove_member(base, "credentials_if_set");
  } else if (list && list.items.empty() && !base["credentials"].items.empty()) {
    notices.push_back(notice_at(list, "an empty `credentials` has no effect: the inherited ones stay in use"));
  }
  for (Node& credential : items_at(later, {"custom_credentials"})) {
    const Node& inherited = base["custom_credentials"][credential.key];
    const auto is_left = [&](const char* key) { return inherited[key] && credential["upstream"]; };
    if (from_nono(credential)) {
      credential.merge = Merge::replace;
    } else if (is_left("endpoint_rules") || is_left("endpoint_policy") ||
               (is_left("credential_key") && !credential["credential_key"])) {
      notices.push_back(notice_at(credential, fmt::format("the credential {} keeps the key and endpoint rules from {}",
                                                          credential.key, inherited.source->origin.text())));
    }
  }
}

// `base` and `later` are a tool, or one caller's way into it.
void reconcile_invocations(const Node& base, Node& later, const std::string& tool, Strings& notices) {
  const Node& inherited = base["invocation_policy"];
  const Node& policy = later["invocation_policy"];
  if (!inherited || !policy) return;
  const std::string owner = inherited.source->origin.text();
  if (from_nono(policy)) {
    notices.push_back(
        notice_at(policy, fmt::format("this invocation_policy has no effect: {} has one for {}", owner, tool)));
    remove_member(later, "invocation_policy");
  } else if (!policy["allow"].items.empty() || !policy["approve"].items.empty() ||
             (policy["default"] && policy["default"].text != "deny")) {
    notices.push_back(
        notice_at(policy, fmt::format("this widens the invocation_policy that {} has for {}", owner, tool)));
  }
}

void reconcile_tool(const Node& base, Node& later, Strings& notices) {
  reconcile_invocations(base, later, later.key, notices);
  Strings kept_denied;
  for (Node& edge : items_at(later, {"from"})) {
    const Node& inherited = base["from"][edge.key];
    reconcile_invocations(inherited, edge, later.key, notices);
    if (inherited.text != "deny" || edge.text == "deny") continue;
    notices.push_back(
        notice_at(edge, fmt::format("{} denies {} to {}, and this {}", inherited.source->origin.text(), later.key,
                                    edge.key, from_nono(edge) ? "has no effect" : "lifts that")));
    if (from_nono(edge)) kept_denied.push_back(edge.key);
  }
  for (const std::string& caller : kept_denied) remove_member(*find_member(later, {"from"}), caller);
}

// nono's agent packs list no hosts, so a child's list is the whole of it. Its *-dev profiles do list some.
bool drop_built_in_hosts(Node& network, Strings& notices) {
  const auto is_agents = [](const Node& node) {
    return node && node.source->built_in && !node.source->origin.name.ends_with("-dev");
  };
  const Node& profile = network["network_profile"];
  if (std::ranges::none_of(network["allow_domain"].items, from_nono) && !(profile && from_nono(profile))) return false;
  if (is_agents(profile)) {
    notices.push_back(
        fmt::format("as in nono, your allow_domain replaces the hosts of {}; \"network_profile\": \"{}\" adds them",
                    profile.source->origin.text(), profile.text));
    remove_member(network, "network_profile");
  }
  if (Node* hosts = find_member(network, {"allow_domain"})) std::erase_if(hosts->items, is_agents);
  return true;
}

void withhold_in(Node& environment, Strings& notices) {
  Node denied{.kind = Node::Kind::list, .key = "deny_vars", .source = environment.source};
  for (const char* name : kInterpreterVariables) {
    const std::vector<Node>& allowed = environment["allow_vars"].items;
    const auto named = std::ranges::find(allowed, name, &Node::text);
    const auto matched =
        std::ranges::find_if(allowed, [&](const Node& item) { return wildcard_match(item.text, name); });
    if (matched == allowed.end() || (named != allowed.end() && !from_nono(*named))) continue;
    if (named != allowed.end())
      notices.push_back(notice_at(*named, fmt::format("{} never comes from a tool's caller; use set_vars", name)));
    denied.items.emplace_back(*matched).text = name;
  }
  if (!denied.items.empty()) add_to_member(environment, std::move(denied));
}

}  // namespace

std::string nono_directory(const HostEnv& host) {
  return host.xdg("XDG_CONFIG_HOME") + "/nono";
}

bool declares_nono_schema(const Node& document) {
  const std::string& schema = document["$schema"].text;
  return contains(base_name(schema), "nono") || contains(schema, "://nono.");
}

std::optional<std::string> installed_pack_profile(const HostEnv& host, const std::string& pack) {
  const Strings parts = split(pack.substr(0, pack.find('@')), '/');
  if (pack.starts_with('/') || parts.size() != 2 || !std::ranges::all_of(parts, is_profile_name)) return std::nullopt;
  const std::string directory = nono_directory(host) + "/packages/" + join(parts, "/");
  const std::string file = directory + "/package.json";
  const auto text = try_read_file(file, kMaxDocumentBytes);
  if (!text) return std::nullopt;
  const Node manifest = parse_document(*text, std::make_shared<const Source>(Source{host.display(file)}));
  for (const Node& artifact : manifest["artifacts"].items) {
    if (artifact["type"].text != "profile") continue;
    for (const std::string& name : {"profiles/" + artifact["install_as"].text + ".json", artifact["path"].text}) {
      const std::string path = lexical_path(join_path(directory, name));
      if (path != directory && is_within(path, directory) && exists(path)) return path;
    }
  }
  return std::nullopt;
}

void translate_variables(Node& profile, const HostEnv& host) {
  for (Node& list : items_at(profile, {"filesystem"})) {
    for (Node& path : list.items) path.text = respelled(path.text, host, true);
  }
  for_each_member(profile, "set_vars", [&](Node& variables) {
    for (Node& value : variables.items) value.text = respelled(value.text, host, false);
  });
}

void reconcile(Node& base, Node& later, Strings& notices) {
  if (later.source->built_in) return;
  Node* inherited = find_member(base, {"network"});
  if (Node* network = find_member(later, {"network"}); network != nullptr && inherited != nullptr) {
    reconcile_block(*inherited, *network, notices);
    reconcile_credentials(*inherited, *network, notices);
  }
  for (Node& tool : items_at(later, {"command_policies", "commands"}))
    reconcile_tool(base["command_policies"]["commands"][tool.key], tool, notices);
}

void add_nono_defaults(Node& rules, const std::shared_ptr<const Source>& file, bool has_other_profile,
                       Strings& notices) {
  const auto source = std::make_shared<const Source>(Source{file->file, file->origin, true});
  merge_into(rules, parse_document(R"({"groups": {"include": ["deny_shell_configs"]}})", source));
  if (!has_other_profile && !rules["workdir"]["access"])
    notices.push_back(file->file +
                      " has no workdir.access: unlike nono, cordon then lets the workspace be read and written");
}

bool settle_network(Node& rules, Strings& notices) {
  Node* network = find_member(rules, {"network"});
  if (network == nullptr) return false;
  const bool replaced = drop_built_in_hosts(*network, notices);
  const Node& block = (*network)["block"];
  const std::vector<Node>& ports = (*network)["connect_port"].items;
  if (!block || block.is_true() || ports.empty()) return replaced;
  if (std::ranges::any_of(ports, from_nono)) {
    remove_member(*network, "block");
  } else if (!(*network)["network_profile"] && (*network)["allow_domain"].items.empty()) {
    notices.push_back(notice_at(ports.front(), "connect_port limits nothing, since block: false opens every port"));
  }
  return replaced;
}

void withhold_interpreter_variables(Node& rules, Strings& notices) {
  if (Node* tools = find_member(rules, {"command_policies", "commands"}))
    for_each_member(*tools, "environment", [&](Node& environment) { withhold_in(environment, notices); });
}

}  // namespace cordon
