#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/path.h"
#include "cli/commands/run.h"
#include "cli/output/output.h"
#include "policy/build/learning.h"
#include "policy/profile/json.h"
#include "policy/profile/store.h"
#include "supervisor/routine_denials.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kMostLeftOut = 10;

struct Options {
  RunFlags run;
  std::optional<std::string> output;
  bool force = false;
};

struct Draft {
  std::string path;
  Json profile;
};

// Beside the profiles and not among them, so that no run picks it up before a person has read it.
Draft start_draft(const Options& options, const Settings& settings, const HostEnv& host) {
  const std::string command(base_name(options.run.argv[0]));
  const std::string name = is_profile_name(command) ? command : "command";
  const std::string base = is_profile_path(settings.profile)
                               ? canonical_path(resolve_profile(host, {settings.profile}).location.path)
                               : settings.profile;
  const std::string named =
      options.output ? join_path(host.cwd, *options.output) : host.config_dir() + "/drafts/" + name + ".json";
  const std::string path = join_path(canonical_path(parent_path(named)), base_name(named));
  if (canonical_path(path) == base)
    return {path, node_json(load_profile_alone(host, {settings.profile, "file", base}))};
  if (exists(path) && !options.force) {
    throw Error("profile-exists", path + " exists",
                "add to it with --profile " + shell_word(path) + ", or replace it with --force");
  }
  return {
      path,
      {{"extends", base}, {"meta", {{"name", name}, {"description", "What " + name + " was refused in a trial run"}}}}};
}

Settings learning_settings(Settings settings, const std::string& draft) {
  if (resolve_tier(settings) != Tier::sandbox || settings.worktree ||
      (settings.watch && settings.watch->origin.is_flag())) {
    throw Error("usage", "learning runs in the sandbox tier, in place, with every open watched",
                "leave out --tier, --worktree, --watch and danger_full_access");
  }
  settings.watch = {"all", Origin::own("cordon learn")};
  settings.filesystem.protect.push_back({draft, Origin::own("the draft profile"), false, true});
  settings.network.observe = true;
  return settings;
}

std::string add_rules(const Proposal& proposal, Json& profile) {
  std::string text;
  const auto add = [&](const char* section, const char* key, const auto& values) {
    for (const auto& value : values) {
      profile[section][key].push_back(value);
      text += fmt::format("  {:<11} {}\n", key, value);
    }
  };
  add("filesystem", "read", proposal.read);
  add("filesystem", "read_file", proposal.read_file);
  add("filesystem", "allow", proposal.allow);
  add("filesystem", "allow_file", proposal.allow_file);
  add("filesystem", "create", proposal.create);
  add("network", "allow_domain", proposal.hosts);
  add("network", "open_port", proposal.open_ports);
  return text;
}

std::string left_out_text(const Proposal& proposal, const HostEnv& host) {
  std::string text;
  for (std::size_t i = 0; i < proposal.left_out.size(); ++i) {
    if (i == kMostLeftOut) return text + fmt::format("  and {} more\n", proposal.left_out.size() - i);
    const Denial& denial = proposal.left_out[i];
    text +=
        fmt::format("  {:<11} {} ({})\n", "left out", host.display(denial.target), printable(denial.verdict.reason));
  }
  return text;
}

int learn(Options& options) {
  RunFlags& flags = options.run;
  if (flags.argv.empty()) throw Error("usage", "no command was given", "for example: cordon learn -- make test");
  const HostEnv host = HostEnv::capture();
  Settings settings = settings_from_flags(flags.policy, host, flags.argv);
  Draft draft = start_draft(options, settings, host);
  settings = learning_settings(std::move(settings), draft.path);
  const Policy policy = build_policy(settings, host, flags.argv);
  flags.no_diagnostics = true;
  const RunOutcome outcome = run_policy(settings, policy, host, flags);

  std::vector<Denial> denials;
  for (const CountedDenial& counted : outcome.findings.denials) {
    if (counted.sandbox == policy.name && !is_routine_denial(policy, host, counted.denial))
      denials.push_back(counted.denial);
  }
  const Proposal proposal = propose_rules(denials, policy, host);
  const std::string rules = add_rules(proposal, draft.profile);
  make_directories(std::string(parent_path(draft.path)));
  replace_file(draft.path, draft.profile.dump(2, ' ', false, Json::error_handler_t::replace) + "\n", 0644);
  std::string text =
      fmt::format("cordon: wrote {} to {}\n", counted(proposal.size(), "new rule"), host.display(draft.path));
  text += rules + left_out_text(proposal, host);
  if (outcome.findings.denials_not_kept > 0) text += "  There were more refusals than one run keeps: learn again.\n";
  text += fmt::format("Review it, then: cordon run --profile {} -- COMMAND\n", shell_word(draft.path));
  if (!flags.silent) print_stderr(text);
  return outcome.exit_status;
}

void define(Command& command) {
  Options& options = command.make_state<Options>();
  add_policy_flags(command, options.run.policy);
  command.option("-o,--output", "FILE", options.output, "Where to write the profile; by default among cordon's drafts");
  command.flag("--force", options.force, "Replace a file that exists");
  command.flag("-s,--silent", options.run.silent, "No banner or summary");
  command.command_line = &options.run.argv;
  command.examples = {"cordon learn -o build.json -- make", "cordon learn -p build.json -o build.json -- make test"};
  command.action = [&options] { return learn(options); };
}

const Subcommand kLearn{"learn", "Run a command confined, and draft a profile from its refusals", define};

}  // namespace
}  // namespace cordon
