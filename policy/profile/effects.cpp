#include "policy/profile/effects.h"

#include <glob.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "base/file.h"
#include "base/path.h"
#include "base/wildcard.h"
#include "policy/profile/edit.h"
#include "policy/profile/profile.h"
#include "policy/profile/store.h"
#include "policy/rules/environment.h"

namespace cordon {
namespace {

constexpr std::array kGrantKeys{"allow", "read", "write", "allow_file", "read_file", "write_file"};
constexpr std::size_t kMostMatches = 1000;
// cordon hides these logins by default, and nono does not.
constexpr std::array kOpenInNono{"$XDG_CONFIG_HOME/gh", "$XDG_CONFIG_HOME/glab-cli", "$XDG_CONFIG_HOME/hub"};

class Grants {
 public:
  Grants(Node& filesystem, const HostEnv& host, const std::string& workspace, Strings& notices)
      : filesystem_(filesystem), host_(host), workspace_(workspace), notices_(notices) {}

  void settle() {
    Node bypass{.kind = Node::Kind::list, .key = "bypass_protection", .source = filesystem_.source};
    for (const char* key : kGrantKeys) {
      Node* list = find_member(filesystem_, {key});
      if (list == nullptr) continue;
      for (Node& grant : std::exchange(list->items, {})) expand(std::move(grant), list->items);
      for (const Node& grant : list->items) check_hidden(grant, bypass);
    }
    if (!bypass.items.empty()) add_to_member(filesystem_, std::move(bypass));
  }

 private:
  std::optional<std::string> absolute(const std::string& text) const {
    const auto expanded = expand_variables(text, host_, workspace_, "");
    return expanded ? std::optional(join_path(workspace_, *expanded)) : std::nullopt;
  }

  void expand(Node grant, std::vector<Node>& grants) {
    auto pattern = has_wildcard(grant.text) && !grant.source->built_in ? absolute(grant.text) : std::nullopt;
    if (!pattern || exists(*pattern)) return grants.push_back(std::move(grant));
    if (!grant.source->nono) {
      if (contains(grant.text, "*"))
        notices_.push_back(notice_at(grant, grant.text + " grants nothing: a grant cannot be a glob"));
      return grants.push_back(std::move(grant));
    }
    if (pattern->ends_with("/**")) pattern->resize(pattern->size() - 3);
    if (contains(*pattern, "**")) notices_.push_back(notice_at(grant, "in a grant, ** matches one level only"));
    glob_t found{};
    const bool matched = ::glob(pattern->c_str(), 0, nullptr, &found) == 0;
    const Strings paths = matched ? Strings(found.gl_pathv, found.gl_pathv + found.gl_pathc) : Strings{};
    ::globfree(&found);
    if (paths.size() > kMostMatches)
      throw grant.error(fmt::format("{} matches more than {} paths", grant.text, kMostMatches),
                        "grant their directory");
    for (const std::string& path : paths) {
      if (base_name(path) != "." && base_name(path) != ".." && path == lexical_path(path))
        grants.emplace_back(grant).text = without_variables(path);
    }
  }

  const Node* covering(const char* key, const std::string& path) {
    auto [roots, added] = roots_.try_emplace(key);
    const std::vector<Node>& rules = filesystem_[key].items;
    for (const Node& rule : added ? std::span(rules) : std::span<const Node>())
      roots->second.emplace(lexical_path(absolute(rule.text).value_or("/dev/null")), rule);
    for (std::string_view above = path; above.size() > 1; above = parent_path(above)) {
      if (const auto found = roots->second.find(above); found != roots->second.end()) return &found->second;
    }
    return nullptr;
  }

  void check_hidden(const Node& grant, Node& bypass) {
    const auto named = grant.source->built_in ? std::nullopt : absolute(grant.text);
    const std::string path = lexical_path(named.value_or("/"));
    const Node* rule = named ? covering("deny", path) : nullptr;
    if (rule == nullptr || (rule->source->built_in && covering("bypass_protection", path) != nullptr)) return;
    if (grant.source->nono && rule->source->built_in && std::ranges::count(kOpenInNono, rule->text) > 0) {
      bypass.items.push_back(grant);
      notices_.push_back(notice_at(grant, "as in nono, this uncovers the login in " + host_.display(path)));
      return;
    }
    notices_.push_back(
        notice_at(grant, fmt::format("{} is not granted: {} hides it{}", grant.text, rule->source->origin.text(),
                                     rule->source->built_in ? "; filesystem.bypass_protection lifts that" : "")));
  }

  Node& filesystem_;
  const HostEnv& host_;
  const std::string& workspace_;
  Strings& notices_;
  std::map<std::string, std::map<std::string, Node, std::less<>>> roots_;  // by key, then by path
};

// The variables that expand_variables would look up.
Strings variables_in(std::string_view text) {
  Strings names;
  for (std::size_t at = text.find('$'); at != std::string_view::npos && at + 1 < text.size();
       at = text.find('$', at + 2)) {
    const std::string_view rest = text.substr(at + (text[at + 1] == '{' ? 2 : 1));
    const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    names.emplace_back(rest.begin(), std::ranges::find_if_not(rest, in_name));
  }
  return names;
}

void note_secrets(const Node& environment, const HostEnv& host, Strings& notices) {
  const auto lists = [&](const char* key, const std::string& name) {
    return std::ranges::any_of(environment[key].items,
                               [&](const Node& item) { return wildcard_match(item.text, name); });
  };
  for (const Node& value : environment["set_vars"].items) {
    for (const std::string& name : variables_in(value.text)) {
      if (name.empty() || value.source->built_in || lists("forward_vars", name)) continue;
      if (looks_secret(name, host.get(name)) || lists("deny_vars", name))
        notices.push_back(
            notice_at(value, fmt::format("{} gets the value of {}, which is otherwise withheld", value.key, name)));
    }
  }
}

bool has_text(const Node& list, const std::string& text) {
  return std::ranges::find(list.items, text, &Node::text) != list.items.end();
}

void note_idle_network(const Node& network, Strings& notes) {
  for (const char* key : {"allow_domain", "credentials"}) {
    for (const Node& item : network[key].items) {
      if (!network["block"].is_true() || item.source->built_in) continue;
      notes.push_back(notice_at(item, fmt::format("{} has no effect, since the network is blocked", key)));
      break;
    }
  }
  for (const Node& credential : network["custom_credentials"].items) {
    if (!credential.source->built_in && !has_text(network["credentials"], credential.key) &&
        !has_text(network["credentials_if_set"], credential.key)) {
      notes.push_back(notice_at(
          credential,
          fmt::format("the credential {} has no effect until `credentials` or --credential names it", credential.key)));
    }
  }
}

}  // namespace

void settle_effects(Node& rules, const HostEnv& host, const std::string& workspace, Strings& notices) {
  if (Node* filesystem = find_member(rules, {"filesystem"})) Grants(*filesystem, host, workspace, notices).settle();
  note_secrets(rules["environment"], host, notices);
}

Strings idle_rules(const Node& rules, const HostEnv& host) {
  Strings notes;
  for (const Node& list : rules["filesystem"].items) {
    for (const Node& path : list.items) {
      if (!path.source->built_in && !expand_variables(path.text, host, "/", "/"))
        notes.push_back(notice_at(path, path.text + " has no effect here, since it names an unset variable"));
    }
  }
  note_idle_network(rules["network"], notes);
  for (const Node& command : rules["commands"]["allow"].items) {
    if (!command.source->built_in && !has_text(rules["commands"]["deny"], command.text))
      notes.push_back(notice_at(command, "commands.allow has no effect, since nothing blocks " + command.text));
  }
  for (const Node& name : rules["groups"]["include"].items) {
    const auto group = name.source->built_in ? std::nullopt : load_group(name.text);
    if (group && group->items.size() == 1)
      notes.push_back(notice_at(name, "the group " + name.text + " has no rules in cordon"));
  }
  return notes;
}

}  // namespace cordon
