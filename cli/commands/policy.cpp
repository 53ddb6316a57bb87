#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "cli/flags/policy_flags.h"
#include "cli/output/output.h"
#include "policy/build/managed.h"
#include "policy/profile/document.h"
#include "tiers/resolved_policy.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

struct Options {
  PolicyFlags policy;
  std::optional<std::string> session_id;
  std::optional<std::string> file;
  Strings argv;
  bool json = false;
};

int resolve(const Options& options) {
  const HostEnv host = HostEnv::capture();
  const ResolvedPolicy resolved(settings_from_flags(options.policy, host, options.argv), host);
  const Policy& policy = resolved.policy();
  const Assessment assessment = resolved.assess();
  if (policy.tier == Tier::container) resolved.probe(policy.tier).require(policy.tier);
  Json report = assessment_json(policy, assessment);
  report["session_id"] = options.session_id ? Json(*options.session_id) : Json();
  if (options.json) {
    print_json(report);
    return 0;
  }
  std::vector<Strings> rows{
      {"mode", fmt::format("{} ({})", mode_name(policy.mode), printable(policy.mode_origin.text()))},
      {"tier", std::string(tier_name(policy.tier))},
      {"profile", printable(policy.profile)},
      {"workspace", printable(policy.workspace)}};
  if (options.session_id) rows.push_back({"session", printable(*options.session_id)});
  for (const Json& root : report["writable_roots"]) rows.push_back({"writable", printable(root.get<std::string>())});
  if (report["writable_roots"].empty()) rows.push_back({"writable", policy.confined() ? "nothing" : "everything"});
  print_table(rows);
  return 0;
}

int modes(const Options& options) {
  Json list = Json::array();
  std::vector<Strings> rows{{"MODE", "READS", "WRITES"}};
  for (const ModeInfo& info : kModes) {
    list.push_back(
        {{"name", info.name}, {"reads", info.reads}, {"writes", info.writes}, {"default", info.mode == Policy().mode}});
    rows.push_back({std::string(info.name), std::string(info.reads), std::string(info.writes)});
  }
  options.json ? print_json(list) : print_table(rows);
  return 0;
}

int managed(const Options& options) {
  const HostEnv host = HostEnv::capture();
  const auto ceiling =
      !options.file
          ? load_ceiling(host, host.cwd)
          : std::make_shared<const Ceiling>(read_ceiling(*options.file, read_file(*options.file, kMaxDocumentBytes),
                                                         account_of(host, host.cwd), true));
  Json files = Json::array();
  std::vector<Strings> rows;
  for (const ManagedFile& file : ceiling ? ceiling->files : std::vector<ManagedFile>{}) {
    const Json document = Json::parse(file.rules_json);
    files.push_back({{"path", file.path}, {"sha256", file.sha256}, {"policy", document}});
    rows.push_back({"file", printable(file.path)});
    rows.push_back({"  sha256", file.sha256});
    for (const auto& section : document.items()) {
      if (!section.value().is_object()) rows.push_back({"  " + section.key(), printable(section.value().dump())});
      if (!section.value().is_object()) continue;
      for (const auto& key : section.value().items())
        rows.push_back({"  " + section.key() + "." + key.key(), printable(key.value().dump())});
    }
  }
  options.json   ? print_json(files)
  : rows.empty() ? print_line("this machine has no managed policy")
                 : print_table(rows);
  return 0;
}

void define(Command& command) {
  command.examples = {"cordon policy resolve --json", "cordon policy resolve -- claude", "cordon policy modes"};
  Options& options = command.make_state<Options>();
  Command& resolving = command.subcommand("resolve", "Show the policy that a run here would get");
  add_policy_flags(resolving, options.policy);
  resolving.option("--session-id", "LABEL", options.session_id, "The label that the record would get");
  resolving.flag("--json", options.json, "Print JSON, with every rule");
  resolving.command_line = &options.argv;
  resolving.action = [&options] { return resolve(options); };
  Command& showing = command.subcommand("managed", "Show the administrator's limits, or check a file of them");
  showing.positional("FILE", options.file, "A managed policy that is not installed yet");
  showing.flag("--json", options.json, "Print JSON");
  showing.action = [&options] { return managed(options); };
  Command& listing = command.subcommand("modes", "List the modes, most confining first");
  listing.flag("--json", options.json, "Print JSON");
  listing.action = [&options] { return modes(options); };
}

const Subcommand kPolicy{"policy", "Resolve the policy, or show the modes and the managed limits", define,
                         HelpGroup::policy};

}  // namespace
}  // namespace cordon
