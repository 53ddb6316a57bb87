#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/path.h"
#include "cli/flags/command.h"
#include "cli/output/output.h"
#include "policy/build/network_rules.h"
#include "policy/profile/edit.h"
#include "policy/profile/effects.h"
#include "policy/profile/json.h"
#include "policy/profile/otlp_settings.h"
#include "policy/profile/store.h"
#include "policy/profile/to_settings.h"
#include "policy/rules/guarantees.h"
#include "policy/rules/tiers.h"
#include "tiers/resolved_policy.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

struct Options {
  std::optional<std::string> name;
  std::optional<std::string> other;
  std::optional<std::string> output;
  Strings names;
  bool json = false;
  bool config = false;
  bool managed = false;
  bool force = false;
};

std::string value_text(const Node& value) {
  return printable(value.kind == Node::Kind::text ? value.text : node_json(value).dump());
}

Json rules_json(const std::vector<ProfileRule>& rules) {
  Json list = Json::array();
  for (const auto& [key, value] : rules) {
    list.push_back(
        {{"key", key}, {"value", node_json(*value)}, {"origin", value->source->origin.text()}, {"line", value->line}});
  }
  return list;
}

// A heading for each key, then its values with their origins.
void print_rules(const std::vector<ProfileRule>& rules) {
  std::string text;
  std::string heading;
  for (const auto& [key, value] : rules) {
    if (key != std::exchange(heading, key)) text += styled(printable(key), Style::bold, STDOUT_FILENO) + "\n";
    text += fmt::format("  {:<46}  {}\n", value_text(*value),
                        styled(printable(value->source->origin.text()), Style::dim, STDOUT_FILENO));
  }
  print(text);
}

std::string description_of(const HostEnv& host, const ProfileLocation& location) {
  try {
    return load_profile_alone(host, location)["meta"]["description"].text;
  } catch (const Error& error) {
    return std::string("invalid: ") + error.what();
  }
}

int list(const Options& options) {
  const HostEnv host = HostEnv::capture();
  Json profiles = Json::array();
  std::vector<Strings> rows{{"NAME", "FROM", "DESCRIPTION"}};
  std::set<std::string> names;
  for (const ProfileLocation& location : list_profiles(host)) {
    const bool shadowed = !names.insert(location.name).second;
    const std::string description = description_of(host, location);
    profiles.push_back({{"name", location.name},
                        {"source", location.place},
                        {"path", location.path.empty() ? Json() : Json(location.path)},
                        {"description", description},
                        {"shadowed", shadowed}});
    rows.push_back({location.name, location.place + (shadowed ? " (shadowed)" : ""), printable(description)});
  }
  options.json ? print_json(profiles) : print_table(rows);
  return 0;
}

int show(const Options& options) {
  ResolvedProfile profile =
      resolve_profile(HostEnv::capture(), {.profile = options.name.value_or("default"), .with_config = true});
  for (Node& header : items_at(profile.rules, {"audit", "otlp", "headers"})) header.text = "[redacted]";
  const std::vector<ProfileRule> rules = flatten_rules(profile.rules);
  const std::string& description = profile.rules["meta"]["description"].text;
  if (options.json) {
    print_json({{"name", profile.location.name},
                {"source", profile.location.place},
                {"description", description},
                {"chain", profile.chain},
                {"groups", profile.groups},
                {"notices", profile.notices},
                {"rules", rules_json(rules)}});
    return 0;
  }
  for (const std::string& notice : profile.notices) print_warning(notice);
  print_line(printable(profile.location.name + (description.empty() ? "" : ": " + description)));
  print_line("made of: " + printable(join(profile.chain, ", ")) + "\n");
  print_rules(rules);
  return 0;
}

Strings check_profile(const HostEnv& host, const std::string& name) {
  const ResolvedProfile profile = resolve_profile(host, {.profile = name, .with_config = true});
  Strings notices = profile.notices;
  for (const std::string& notice : check_settings(settings_from(profile.rules), host)) notices.push_back(notice);
  for (const std::string& notice : idle_rules(profile.rules, host)) notices.push_back(notice);
  if (const Node& otlp = profile.rules["audit"]["otlp"]) read_otlp_settings(otlp, host.home);
  return notices;
}

int validate(const Options& options) {
  const HostEnv host = HostEnv::capture();
  const std::string name = options.name.value_or("default");
  Json report{{"profile", name}, {"valid", true}, {"notices", Json::array()}, {"error", nullptr}};
  try {
    const Strings notices = check_profile(host, name);
    report["notices"] = notices;
    if (!options.json) {
      for (const std::string& notice : notices) print_warning(notice);
      print_line(printable(name) + " is valid");
    }
  } catch (const Error& error) {
    report["valid"] = false;
    report["error"] = {{"code", error.code()}, {"cause", error.what()}, {"remedy", error.remedy()}};
    if (!options.json) print_error(error);
  }
  if (options.json) print_json(report);
  return report["valid"] == true ? 0 : 1;
}

std::vector<ProfileRule> only_in(const Node& rules, const Node& other) {
  const auto identity = [](const ProfileRule& rule) { return std::pair(rule.key, value_text(*rule.value)); };
  std::set<std::pair<std::string, std::string>> held;
  for (const ProfileRule& rule : flatten_rules(other)) held.insert(identity(rule));
  std::vector<ProfileRule> own = flatten_rules(rules);
  std::erase_if(own, [&](const ProfileRule& rule) { return !held.insert(identity(rule)).second; });
  return own;
}

int diff(const Options& options) {
  const HostEnv host = HostEnv::capture();
  const Node before = resolve_profile(host, {*options.name}).rules;
  const Node after = resolve_profile(host, {*options.other}).rules;
  const std::vector<ProfileRule> removed = only_in(before, after);
  const std::vector<ProfileRule> added = only_in(after, before);
  if (options.json) {
    print_json({{"removed", rules_json(removed)}, {"added", rules_json(added)}});
    return 0;
  }
  std::vector<Strings> rows;
  for (const auto& [key, value] : removed) rows.push_back({"-", printable(key), value_text(*value)});
  for (const auto& [key, value] : added) rows.push_back({"+", printable(key), value_text(*value)});
  std::ranges::stable_sort(rows, {}, [](const Strings& row) { return row[1]; });
  rows.empty() ? print_line("no differences") : print_table(rows);
  return 0;
}

int show_group(const std::string& name, bool json) {
  const auto group = load_group(name);
  if (!group) {
    const auto near = nearest(name, group_names());
    throw Error("profile-unknown-group", "there is no group named " + name,
                near ? "did you mean " + *near + "?" : "see `cordon profile groups`");
  }
  const std::string& description = (*group)["meta"]["description"].text;
  if (json) {
    print_json({{"name", name}, {"description", description}, {"rules", rules_json(flatten_rules(*group))}});
  } else {
    print_line(name + ": " + description);
    print_rules(flatten_rules(*group));
  }
  return 0;
}

int groups(const Options& options) {
  if (options.name) return show_group(*options.name, options.json);
  const Strings in_default = resolve_profile(HostEnv::capture(), {"default"}).groups;
  Json list = Json::array();
  std::vector<Strings> rows{{"NAME", "DEFAULT", "DESCRIPTION"}};
  for (const std::string& name : group_names()) {
    const std::string description = (*load_group(name))["meta"]["description"].text;
    const bool is_default = std::ranges::count(in_default, name) > 0;
    list.push_back({{"name", name}, {"default", is_default}, {"description", description}});
    rows.push_back({name, is_default ? "yes" : "", description});
  }
  options.json ? print_json(list) : print_table(rows);
  return 0;
}

int schema(const Options& options) {
  print_json(options.managed  ? json_schema(managed_shape(), "cordon managed policy")
             : options.config ? json_schema(config_shape(), "cordon config.json")
                              : json_schema(profile_shape(), "cordon profile"));
  return 0;
}

// A profile that takes a built-in's name starts from that built-in.
Strings starting_bases(const HostEnv& host, const Options& options) {
  if (options.names.empty())
    return {!options.output && has_built_in_profile(*options.name) ? *options.name : "default"};
  Strings bases;
  for (const std::string& base : options.names) {
    const ProfileLocation location = resolve_profile(host, {base}).location;
    bases.push_back(location.place == "file" ? canonical_path(location.path) : base);
  }
  return bases;
}

int init(const Options& options) {
  const HostEnv host = HostEnv::capture();
  const std::string& name = *options.name;
  if (!is_profile_name(name)) {
    throw Error("usage", name + " cannot name a profile", "use letters, digits, - and _; give a path with --output");
  }
  const std::string path = options.output ? join_path(host.cwd, *options.output) : user_profile_path(host, name);
  if (exists(path) && !options.force) throw Error("profile-exists", path + " exists", "edit it, or give --force");
  const Json none = Json::array();
  const Json profile{{"extends", starting_bases(host, options)},
                     {"meta", {{"name", name}, {"description", ""}}},
                     {"filesystem", {{"read", none}, {"allow", none}, {"protect", none}, {"deny", none}}},
                     {"network", {{"allow_domain", none}}},
                     {"environment", {{"forward_vars", none}}},
                     {"rollback", {{"exclude_patterns", none}}}};
  make_directories(std::string(parent_path(path)));
  replace_file(path, profile.dump(2, ' ', false, Json::error_handler_t::replace) + "\n", 0644);
  if (options.json) {
    print_json({{"name", name}, {"path", path}});
  } else {
    print_line(fmt::format("wrote {}\nuse it with: cordon run --profile {} -- COMMAND", host.display(path),
                           shell_word(options.output ? path : name)));
    print_line(R"(so that `cordon undo` works after each of its runs, add "enabled": true under "rollback")");
  }
  return 0;
}

void define(Command& command) {
  command.examples = {"cordon profile show claude", "cordon profile init mine --extends claude",
                      "cordon profile diff claude mine"};
  Options& options = command.make_state<Options>();
  const auto verb = [&](const char* name, const char* summary, int (*action)(const Options&)) -> Command& {
    Command& child = command.subcommand(name, summary);
    child.flag("--json", options.json, "Print JSON");
    child.action = [&options, action] { return action(options); };
    return child;
  };
  const char* const profile_help = "A profile's name or file";
  verb("list", "List the profiles that can be named", list);
  verb("show", "Print every rule of a profile, and where it came from", show)
      .positional("PROFILE", options.name, profile_help);
  verb("validate", "Check a profile and config.json; exits 1 if either is invalid", validate)
      .positional("PROFILE", options.name, profile_help);
  Command& differences = verb("diff", "Print the rules that only one of two profiles has", diff);
  differences.positional("OLD", options.name, profile_help, true);
  differences.positional("NEW", options.other, profile_help, true);
  verb("groups", "List the built-in groups, or print the rules of one", groups)
      .positional("GROUP", options.name, "A group's name");
  Command& schemas = verb("schema", "Print the JSON Schema of profiles", schema);
  schemas.flag("--config", options.config, "The schema of config.json instead");
  schemas.flag("--managed", options.managed, "The schema of the managed policy instead");
  Command& start = verb("init", "Write a new profile to fill in", init);
  start.positional("NAME", options.name, "The new profile's name", true);
  start.repeated("--extends", "PROFILE", options.names, "A profile to build on");
  start.option("-o,--output", "FILE", options.output, "Write it here, not among your profiles");
  start.flag("--force", options.force, "Replace a file that exists");
}

const Subcommand kProfile{"profile", "List, inspect, check and create profiles", define, HelpGroup::policy};

}  // namespace
}  // namespace cordon
