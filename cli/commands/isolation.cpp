#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/path.h"
#include "cli/flags/policy_flags.h"
#include "cli/output/output.h"
#include "tiers/resolved_policy.h"
#include "tiers/worktree_policy.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

struct Options {
  PolicyFlags policy;
  Strings policy_words;  // those flags again, for `wrap` to hand on
  std::optional<std::string> tier_to_describe;
  Strings argv;
  bool json = false;
};

const char* yes_or_no(bool value) {
  return value ? "yes" : "no";
}

std::string tier_source(const Policy& policy) {
  if (policy.tier_origin) return policy.tier_origin->text();
  if (policy.tier == Tier::worktree) return policy.worktree.value().text();
  return policy.tier == Tier::direct ? policy.mode_origin.text() : "default";
}

// The verbs that report isolation refuse like a run, and with --json say so on standard output too.
int refusing_in_json(const Options& options, int (*verb)(const Options&, Json&)) {
  Json report = Json::object();
  try {
    return verb(options, report);
  } catch (const Error& error) {
    report["error"] = {{"code", error.code()}, {"cause", error.what()}, {"remedy", error.remedy()}};
    if (options.json) print_json(report);
    throw;
  }
}

Availability require_tier(const ResolvedPolicy& resolved, Json& report) {
  const Policy& policy = resolved.policy();
  Availability availability = resolved.probe(policy.tier);
  report["tier"] = tier_name(policy.tier);
  report["available"] = availability.reason.empty();
  if (!availability.reason.empty()) report["reason"] = availability.reason;
  availability.require(policy.tier);
  return availability;
}

int status(const Options& options, Json& report) {
  const HostEnv host = HostEnv::capture();
  const ResolvedPolicy resolved(settings_from_flags(options.policy, host, options.argv), host, options.argv);
  const Policy& policy = resolved.policy();
  const Assessment assessment = resolved.assess();
  const Availability availability = require_tier(resolved, report);
  require_guarantees(assessment.guarantees);
  const bool versions = needs_worktree(policy);
  const TierInfo& info = tier_info(policy.tier);
  report.update({{"tier_source", tier_source(policy)},
                 {"mode", mode_name(policy.mode)},
                 {"profile", policy.profile},
                 {"isolates_versions", versions},
                 {"isolates_rights", info.isolates_rights},
                 {"guarantees", Json::array()}});
  std::vector<Strings> rows{
      {"tier", fmt::format("{} ({}): {}", info.name, printable(tier_source(policy)), info.summary)},
      {"mode", fmt::format("{} ({})", mode_name(policy.mode), printable(policy.mode_origin.text()))},
      {"profile", printable(policy.profile)},
      {"isolates versions", yes_or_no(versions)},
      {"isolates rights", yes_or_no(info.isolates_rights)}};
  if (availability.runtime) {
    report["container"] = assessment_json(policy, assessment)["container"];
    report["container"]["runtime"] = availability.runtime->name;
    rows.push_back({"container", availability.runtime->name + ", " + assessment.container.value().image});
  }
  for (const auto& [guarantee, standing, reason, remedy] : assessment.guarantees) {
    report["guarantees"].push_back(
        {{"name", guarantee->name}, {"standing", standing_name(standing)}, {"reason", reason}});
    rows.push_back(
        {std::string(guarantee->name),
         fmt::format("{}: {}", standing_name(standing), reason.empty() ? std::string(guarantee->promise) : reason)});
  }
  options.json ? print_json(report) : print_table(rows);
  return 0;
}

int describe(const Options& options, Json& report) {
  Settings settings = settings_from_flags(options.policy, HostEnv::capture(), {});
  const TierInfo& info =
      tier_info(options.tier_to_describe ? parse_tier(*options.tier_to_describe) : resolve_tier(settings));
  const bool versions = isolates_versions(info, settings);
  report = {{"tier", info.name},
            {"summary", info.summary},
            {"isolates_versions", versions},
            {"isolates_versions_when", versions_text(info.versions)},
            {"isolates_rights", info.isolates_rights},
            {"does_not_protect_against", Strings(info.does_not_protect.begin(), info.does_not_protect.end())}};
  std::string text =
      fmt::format("{}: {}\nisolates versions: {}\nisolates rights: {}\ndoes not protect against:\n", info.name,
                  info.summary, versions_text(info.versions), yes_or_no(info.isolates_rights));
  for (const std::string_view limit : info.does_not_protect) text += fmt::format("  - {}\n", limit);
  options.json ? print_json(report) : print(text);
  return 0;
}

int probe(const Options& options, Json& report) {
  const HostEnv host = HostEnv::capture();
  PolicyFlags flags = options.policy;
  if (!flags.workdir) flags.workdir = ".";  // a question about the host may be asked from HOME
  const ResolvedPolicy resolved(settings_from_flags(flags, host, {}), host);
  const Policy& policy = resolved.policy();
  report["tier"] = tier_name(policy.tier);
  Availability chosen;
  std::vector<Strings> rows;
  for (const TierInfo& info : tier_table()) {
    const Availability found = resolved.probe(info.tier);
    const bool available = found.reason.empty();
    const Json reason = available ? Json() : Json(found.reason);
    report["tiers"].push_back({{"tier", info.name},
                               {"available", available},
                               {"reason", reason},
                               {"detail", found.detail},
                               {"remedy", found.remedy}});
    rows.push_back({std::string(info.name), available ? "available" : found.reason, printable(found.detail)});
    if (info.tier != policy.tier) continue;
    report.update({{"available", available}, {"reason", reason}});
    chosen = found;
  }
  if (!options.json) print_table(rows);
  chosen.require(policy.tier);
  if (options.json) print_json(report);
  return 0;
}

Strings sandbox_argv(const Options& options, const Policy& policy) {
  Strings argv{canonical_path("/proc/self/exe"), "run"};
  argv.insert(argv.end(), options.policy_words.begin(), options.policy_words.end());
  if (!options.policy.workdir) argv.insert(argv.end(), {"--workdir", policy.workspace});
  argv.emplace_back("--");
  argv.insert(argv.end(), options.argv.begin(), options.argv.end());
  return argv;
}

int wrap(const Options& options, Json& report) {
  if (options.argv.empty()) throw Error("usage", "no command was given", "for example: cordon isolation wrap -- make");
  const HostEnv host = HostEnv::capture();
  // The command is only named here, and need not be installed.
  Settings settings = settings_from_flags(options.policy, host, options.argv);
  const bool in_container = resolve_tier(settings) == Tier::container;
  const ResolvedPolicy resolved(std::move(settings), host, in_container ? options.argv : Strings{});
  const Policy& policy = resolved.policy();
  const Assessment assessment = resolved.assess();
  Strings argv = options.argv;
  if (policy.confined()) {
    const Availability availability = require_tier(resolved, report);
    require_guarantees(assessment.guarantees);
    if (in_container && (!assessment.container->set.empty() || policy.worktree)) {
      throw Error("isolation-rule-unsupported", "a container's command line cannot set variables or make a worktree",
                  "use `cordon run`, or export the variable and give --env NAME");
    }
    argv = in_container ? container_argv(policy, *assessment.container, *availability.runtime,
                                         {.uid = host.uid, .gid = ::getegid()})
                        : sandbox_argv(options, policy);
  } else {
    print_warning(fmt::format("the tier {} is not a sandbox, so the command is not wrapped", tier_name(policy.tier)));
  }
  if (!options.json) {
    print_line(shell_line(argv));
  } else if (is_utf8(join(argv, " "))) {
    print_json({{"tier", tier_name(policy.tier)}, {"wrapped", policy.confined()}, {"argv", argv}});
  } else {
    throw Error("not-utf8", "JSON cannot hold an argument that is not UTF-8", "leave out --json for a shell's form");
  }
  return 0;
}

// Makes each option of `command` also write itself down.
void remember_options(Command& command, Strings& words) {
  for (OptionSpec& option : command.options) {
    option.store = [&words, name = split(option.names, ',').back(), arity = option.arity,
                    store = option.store](const Strings& values) {
      store(values);
      if (arity == 0) words.push_back(name);
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (i % arity == 0) words.push_back(name);
        words.push_back(values[i]);
      }
    };
  }
}

void define_isolation(Command& command) {
  command.examples = {"cordon isolation status", "cordon isolation describe container",
                      "cordon isolation wrap --tier container --json -- npm test"};
  Options& options = command.make_state<Options>();
  const auto verb = [&](const char* name, const char* summary, int (*action)(const Options&, Json&)) -> Command& {
    Command& child = command.subcommand(name, summary);
    add_policy_flags(child, options.policy);
    remember_options(child, options.policy_words);
    child.flag("--json", options.json, "Print JSON");
    child.action = [&options, action] { return refusing_in_json(options, action); };
    return child;
  };
  verb("status", "Show the tier in force, and how each guarantee stands", status);
  verb("describe", "Say what a tier isolates, and what it does not protect against", describe)
      .positional("TIER", options.tier_to_describe, "By default the one in force");
  verb("probe", "Try each tier on this host", probe);
  verb("wrap", "Print the command line that would isolate a command", wrap).command_line = &options.argv;
}

const Subcommand kIsolation{"isolation", "Inspect the isolation tiers", define_isolation, HelpGroup::policy};

}  // namespace
}  // namespace cordon
