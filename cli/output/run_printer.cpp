#include "cli/output/run_printer.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "cli/output/banner.h"
#include "cli/output/footer.h"
#include "cli/output/output.h"

namespace cordon {
namespace {

constexpr std::size_t kShortCommit = 10;

std::string container_banner(const PreparedRun& run, bool verbose) {
  const Policy& policy = run.policy;
  const ContainerPlan& plan = run.assessment.container.value();
  const auto row = [](std::string_view label, const std::string& value) {
    return labelled_row(label, printable(value));
  };
  std::string text = fmt::format("{} {} in {}, in a {} container\n", styled("cordon:", Style::bold, STDERR_FILENO),
                                 mode_name(policy.mode), run.host.display(policy.workspace), run.runtime.value().name);
  text += row("image", plan.image) + row("network", plan.network);
  Strings waived;
  for (const Guarantee guarantee : plan.waived) waived.emplace_back(guarantee_name(guarantee));
  if (!waived.empty()) text += row("waived", join(waived, ", "));
  for (const Strings* notices : {&policy.notices, &plan.notices}) {
    for (const std::string& notice : *notices) text += row("note", notice);
  }
  return verbose ? text + row("command", shell_line(run.container_argv)) : text;
}

std::string banner(const PreparedRun& run, bool verbose) {
  if (run.runtime) return container_banner(run, verbose);
  return verbose ? policy_text(run.policy, run.host, run.assessment.abilities, run.assessment.guarantees)
                 : banner_text(run.policy, run.host, run.assessment.guarantees);
}

}  // namespace

void RunPrinter::on_worktree(const Worktree& worktree) {
  if (verbosity_.silent) return;
  std::string text =
      fmt::format("cordon: worktree of {} at {}, on the branch {}\n", host_.display(worktree.repository().toplevel),
                  worktree.base().substr(0, kShortCommit), worktree.branch());
  const std::string attributes = try_read_file(worktree.path() + "/.gitattributes", std::size_t{1} << 20).value_or("");
  for (const std::string& filter : worktree.skipped_filters()) {
    if (contains(attributes, "filter=" + filter))
      text += labelled_row("note", "checked out without the git filter " + printable(filter));
  }
  print_stderr(text);
}

void RunPrinter::on_dry_run(const PreparedRun& run) {
  if (!verbosity_.json) return print(banner(run, true));
  print_json(run.runtime ? container_run_json(run) : assessment_json(run.policy, run.assessment));
}

void RunPrinter::on_start(const PreparedRun& run) {
  if (!verbosity_.silent) print_stderr(banner(run, verbosity_.verbose));
}

void RunPrinter::on_warning(const std::string& text) {
  print_warning(text);
}

void RunPrinter::on_detached(const std::string& id) {
  print_line(id);
  if (verbosity_.silent) return;
  print_stderr(fmt::format("cordon: running detached; see `cordon attach {0}`, `cordon logs {0}`, `cordon stop {0}`\n",
                           options_.name.value_or(id)));
}

// Two things are said even under --silent: which limit was reached, and where the work is.
std::string RunPrinter::footer(const PreparedRun& run, const RunOutcome& outcome) const {
  std::string text = limit_text(options_.limits, outcome);
  if (!verbosity_.silent) text += footer_text(run.policy, host_, outcome, !verbosity_.no_diagnostics);
  if (outcome.worktree_removed && !verbosity_.silent) text += "cordon: the worktree was unchanged, and is removed\n";
  if (outcome.worktree == nullptr || outcome.worktree_removed) return text;
  const std::string branch = outcome.worktree->current_branch();
  return text + fmt::format("cordon: kept the worktree {}, on {}\n", host_.display(outcome.worktree->path()),
                            branch.empty() ? "no branch" : "the branch " + printable(branch));
}

void RunPrinter::on_end(const PreparedRun& run, const RunOutcome& outcome) {
  if (outcome.container_failure) print_error(*outcome.container_failure);
  const std::string text = footer(run, outcome);
  // On a terminal the command's last line may be unfinished.
  if (!text.empty()) print_stderr((!run.runtime && ::isatty(STDERR_FILENO) != 0 ? "\n" : "") + text);
  for (const std::string& warning : outcome.warnings) print_warning(warning);
}

std::string RunPrinter::last_words(const PreparedRun& run, const RunOutcome& outcome) {
  std::string text = footer(run, outcome);
  for (const std::string& warning : outcome.warnings) text += "cordon: warning: " + printable(warning) + "\n";
  return text.empty() ? text : "\n" + text;
}

}  // namespace cordon
