#include "policy/profile/describe.h"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/wildcard.h"
#include "policy/profile/json.h"
#include "policy/profile/store.h"

namespace cordon {
namespace {

using enum Direction;

struct Wording {
  std::string_view key;    // dotted; a wildcard
  std::string_view value;  // a wildcard
  Direction direction;
  std::string_view words;  // {0} is the value, {1} its key, {2} the key above that, {3} a tool
};

// The first row that fits decides.
constexpr auto kWordings = std::to_array<Wording>({
    {"sandbox_mode", "danger_full_access", widens, "TURNS THE SANDBOX OFF: the command can do all that you can"},
    {"sandbox_mode", "read_only", narrows, "lets nothing be written"},
    {"sandbox_mode", "*", widens, "lets the workspace be written, even if your config says read_only"},
    {"isolation.tier", "direct", widens, "TURNS THE SANDBOX OFF: the command can do all that you can"},
    {"isolation.tier", "worktree", widens, "TURNS THE SANDBOX OFF, and works in a git worktree"},
    {"isolation.tier", "*", neither, "runs commands in the {0} tier"},
    {"isolation.container.image", "*", neither, "uses the container image {0}"},
    {"isolation.container.network", "none", narrows, "gives the container no network"},
    {"isolation.container.network", "*", widens, "connects the container to the network {0}, unfiltered"},
    {"workflow.worktree_isolation", "true", narrows, "gives each run a git worktree of its own"},
    {"waive", "*", widens, "runs even where the guarantee {0} cannot be given"},
    {"watch", "none", widens, "watches no open, so refusals and changes go unrecorded"},
    {"watch", "*", neither, "sets the watch level to {0}"},
    {"private_tmp", "true", narrows, "closes /tmp, /var/tmp and /dev/shm"},
    {"allow_gpu", "true", widens, "opens the GPU"},
    {"workdir.access", "readwrite", widens, "lets the workspace be read and written, as it is by default"},
    {"workdir.access", "*", narrows, "limits access to the workspace to: {0}"},
    {"filesystem.allow", "*", widens, "lets the command read and change {0}"},
    {"filesystem.allow_file", "*", widens, "lets the command read and change {0}"},
    {"filesystem.read", "*", widens, "lets the command read {0}"},
    {"filesystem.read_file", "*", widens, "lets the command read {0}"},
    {"filesystem.write*", "*", widens, "lets the command write {0}"},
    {"filesystem.list_ancestors", "true", widens, "lets the command list the directories above the project"},
    {"filesystem.read_above", "*", widens, "lets the command read {0} in the directories above the project"},
    {"filesystem.create", "*", widens, "makes the directory {0}"},
    {"filesystem.unix_socket*", "*", widens,
     "opens the host's sockets at {0}; a service there may act outside the sandbox"},
    {"filesystem.bypass_protection", "*", widens, "lifts cordon's own protection of {0}"},
    {"filesystem.deny", "*", narrows, "hides {0}"},
    {"tool_config", "false", narrows, "leaves out your toolchains' settings"},
    {"filesystem.mask", "*", narrows, "masks the secrets in {0}"},
    {"filesystem.protect", "*", narrows, "keeps {0} from changing"},
    {"filesystem.suppress_save_prompt", "*", neither, "keeps refusals of {0} out of the footer"},
    {"network.block", "true", narrows, "turns the network off"},
    {"network.block", "false", widens, "opens the network: to every host, where no list of hosts is in force"},
    {"network.allow_all", "true", widens, "opens the network: to every host, where no list of hosts is in force"},
    {"network.allow_domain", "\\*", widens, "lets the command reach EVERY host"},
    {"network.allow_domain", "*", widens, "lets the command reach {0}"},
    {"network.network_profile", "*", widens,
     "lets the command reach the hosts of the list {0}, in place of any other list"},
    {"network.deny_domain", "*", narrows, "refuses the host {0}"},
    {"network.credentials*", "*", widens, "lets the command use your {0} key, without seeing it"},
    {"network.open_port*", "*", widens, "opens this machine's own services on port {0}"},
    {"network.listen_port*", "*", widens, "lets other machines connect to port {0}"},
    {"network.connect_port", "*", widens, "lets the command reach port {0} of every machine"},
    {"network.allow_other_logins", "true", widens, "lets the command send a model's host logins that are not yours"},
    {"network.upstream_proxy", "*", widens, "sends the command's traffic through {0}"},
    {"*.credential_key", "*", widens, "takes the secret {0} from this machine, for the credential {2}"},
    {"*credentials.*.upstream", "*", widens, "SENDS the secret of the credential {2} to {0}"},
    {"credential_capture.*.command", "*", widens, "RUNS ON THE HOST, outside the sandbox: {0}"},
    {"environment.forward_vars", "*", widens, "passes the variable {0}, even if it holds a secret"},
    {"environment.allow_vars", "[[]]", narrows, "passes none of your variables"},
    {"environment.allow_vars", "*", widens,
     "passes the variable {0}, even if it holds a secret; unlisted ones are withheld"},
    {"environment.deny_vars", "*", narrows, "withholds the variable {0}"},
    {"environment.set_vars.*", "*$*", widens, "sets {1} to {0}, from your environment"},
    {"environment.set_vars.*", "*", neither, "sets {1} to {0}"},
    {"env_credentials.*", "*", widens, "HANDS OVER your secret {1} in the variable {0}"},
    {"commands.deny", "*", narrows, "blocks the command {0}"},
    {"commands.allow", "*", widens, "lifts a block on the command {0}"},
    {"command_policies.commands.*.fs_read*", "*", widens, "lets the tool {3} read {0}"},
    {"command_policies.commands.*.fs_write*", "*", widens, "lets the tool {3} change {0}"},
    {"command_policies.commands.*.network.allow_domain", "*", widens, "lets the tool {3} reach {0}"},
    {"command_policies.commands.*.network.allow_all", "true", widens, "lets the tool {3} reach EVERY host"},
    {"command_policies.commands.*.use_credentials", "*", widens, "lets the tool {3} use the credential {0}"},
    {"command_policies.commands.*.from.session", "deny", narrows, "keeps the command from running the tool {3}"},
    {"command_args", "*", widens, "adds arguments to every command: {0}"},
    {"security.capability_elevation", "true", widens, "asks about what is not granted, instead of refusing it"},
    {"security.approval_backends.*.url", "*", widens, "lets {0} approve requests in your place"},
    {"git.push", "*", widens, "lets the command push the branches {0} with your login"},
    {"git.sign", "true", widens, "lets the command sign commits and tags with your key"},
    {"git.fetch", "true", widens, "lets the command fetch with your login"},
    {"rollback.enabled", "true", narrows, "saves what changes, so that it can be undone"},
    {"rollback.exclude_*", "*", neither, "leaves {0} out of rollback"},
    {"open_urls.allow_origins", "*", widens, "lets the command open {0} in your browser"},
});

// An empty object may matter: it is how a caller is given a tool.
void add_empty_objects(const Node& node, const std::string& key, std::vector<ProfileRule>& rules) {
  if (node.kind == Node::Kind::object && node.items.empty()) rules.push_back({key, &node});
  if (node.kind != Node::Kind::object) return;
  for (const Node& member : node.items) add_empty_objects(member, key + "." + member.key, rules);
}

Effect describe_group(const std::string& name, bool included) {
  const auto group = load_group(name);
  if (!group)
    return {included ? neither : widens, fmt::format("{} the group {}", included ? "names" : "leaves out", name)};
  const std::vector<ProfileRule> rules = flatten_rules(*group);
  const auto restricts = [](const ProfileRule& rule) {
    return rule.key.ends_with(".deny") || rule.key.ends_with(".protect");
  };
  const bool wider = included ? !std::ranges::all_of(rules, restricts) : std::ranges::any_of(rules, restricts);
  return {rules.empty() ? neither
          : wider       ? widens
                        : narrows,
          fmt::format("{} the group {} ({})", included ? "adds" : "leaves out", name,
                      (*group)["meta"]["description"].text)};
}

Effect describe(const ProfileRule& rule) {
  const std::string value = rule.value->kind == Node::Kind::text ? rule.value->text : node_json(*rule.value).dump();
  if (rule.key.starts_with("groups.")) return describe_group(value, rule.key == "groups.include");
  const Strings names = split(rule.key, '.');
  const std::string owner = names.size() > 1 ? names[names.size() - 2] : "";
  const std::string tool = names.size() > 2 ? names[2] : "";
  for (const Wording& row : kWordings) {
    if (wildcard_match(row.key, rule.key) && wildcard_match(row.value, value))
      return {row.direction, fmt::format(fmt::runtime(row.words), value, rule.value->key, owner, tool)};
  }
  return {widens, fmt::format("sets {} to {}", rule.key, value)};
}

}  // namespace

std::vector<Effect> describe_rules(const Node& rules) {
  std::vector<ProfileRule> flat = flatten_rules(rules);
  add_empty_objects(rules["command_policies"]["commands"], "command_policies.commands", flat);
  std::set<Effect> effects;
  for (const ProfileRule& rule : flat) effects.insert(describe(rule));
  if (const Node& list = rules["network"]["network_profile"]; !list && list.source)
    effects.insert({widens, "drops the agent's list of hosts, which with block: false opens the network"});
  return {effects.begin(), effects.end()};
}

}  // namespace cordon
