#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "cli/commands/approve.h"
#include "cli/flags/policy_flags.h"
#include "cli/output/output.h"
#include "cli/output/run_printer.h"
#include "policy/build/draft.h"
#include "policy/build/learning.h"
#include "supervisor/routine_denials.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kMostLeftOut = 10;

struct Options {
  PolicyFlags policy;
  Strings argv;
  bool silent = false;
  std::optional<std::string> output;
  bool force = false;
};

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
  add("network", "credentials_if_set", proposal.credentials);
  add("environment", "forward_vars", proposal.variables);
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

class DraftWriter : public RunPrinter {
 public:
  DraftWriter(Draft draft, bool silent, const HostEnv& host, const RunOptions& options)
      : RunPrinter({.silent = silent, .no_diagnostics = true}, host, options),
        draft_(std::move(draft)),
        silent_(silent) {}

  void on_end(const PreparedRun& run, const RunOutcome& outcome) override {
    RunPrinter::on_end(run, outcome);
    const Proposal proposal = propose_rules(notable_denials(run.policy, run.host, outcome.findings),
                                            outcome.exit_status != 0, run.policy, run.host);
    const std::string rules = add_rules(proposal, draft_.profile);
    draft_.save();
    std::string text =
        fmt::format("cordon: wrote {} to {}\n", counted(proposal.size(), "new rule"), run.host.display(draft_.path));
    text += rules + left_out_text(proposal, run.host);
    if (outcome.findings.denials_not_kept > 0) text += "  There were more refusals than one run keeps: learn again.\n";
    text += fmt::format("Review it, then: cordon run --profile {} -- COMMAND\n", shell_word(draft_.path));
    if (!silent_) print_stderr(text);
  }

 private:
  Draft draft_;
  bool silent_;
};

int learn(const Options& flags) {
  if (flags.argv.empty()) throw Error("usage", "no command was given", "for example: cordon learn -- make test");
  const HostEnv host = HostEnv::capture();
  const Settings settings = settings_from_flags(flags.policy, host, flags.argv);
  const Draft draft = start_draft(settings, host, flags.argv[0], flags.output, flags.force);
  const RunOptions options{.argv = flags.argv, .prompt_words = prompt_words(host)};
  DraftWriter writer(draft, flags.silent, host, options);
  return run(learning_settings(settings, draft.path), host, options, writer);
}

void define(Command& command) {
  Options& options = command.make_state<Options>();
  add_policy_flags(command, options.policy);
  command.option("-o,--output", "FILE", options.output, "Where to write the profile; by default among cordon's drafts");
  command.flag("--force", options.force, "Replace a file that exists");
  command.flag("-s,--silent", options.silent, "No banner or summary");
  command.command_line = &options.argv;
  command.examples = {"cordon learn -o build.json -- make", "cordon learn -p build.json -o build.json -- make test"};
  command.action = [&options] { return learn(options); };
}

const Subcommand kLearn{"learn", "Run a command confined, and draft a profile from its refusals", define,
                        HelpGroup::policy};

}  // namespace
}  // namespace cordon
