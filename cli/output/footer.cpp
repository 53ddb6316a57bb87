#include "cli/output/footer.h"

#include <algorithm>
#include <array>
#include <csignal>

#include <fmt/format.h>

#include "base/file.h"
#include "base/path.h"
#include "cli/output/advice.h"
#include "cli/output/output.h"
#include "policy/build/why.h"
#include "policy/rules/commands.h"
#include "supervisor/routine_denials.h"

namespace cordon {
namespace {

constexpr std::size_t kMostLines = 12;
constexpr std::size_t kFoldFrom = 4;
constexpr std::size_t kLongestTarget = 200;
constexpr std::size_t kLongestAdvice = 1000;
constexpr std::size_t kMostArgumentWords = 200;
constexpr std::array kPackageManagers{"bun", "npm", "pip", "pnpm", "poetry", "uv", "yarn"};

std::string heading(const std::string& text) {
  return styled("cordon:", Style::bold, STDERR_FILENO) + " " + text + "\n";
}

// Not yet printable.
std::string shortened(const std::string& text) {
  return text.size() <= kLongestTarget ? text : text.substr(0, kLongestTarget) + "...";
}

// Many refusals in one directory become one line, and one flag.
std::vector<CountedDenial> fold(const std::vector<CountedDenial>& denials, const HostEnv& host) {
  const auto key_of = [](const CountedDenial& entry) {
    const Denial& denial = entry.denial;
    return fmt::format("{} {} {} {}", entry.sandbox, denial.operation.name(), denial.verdict.reason,
                       parent_path(denial.target));
  };
  std::map<std::string, std::size_t> sizes;
  for (const CountedDenial& entry : denials) ++sizes[key_of(entry)];
  std::vector<CountedDenial> folded;
  for (CountedDenial entry : denials) {
    std::size_t& size = sizes[key_of(entry)];
    Denial& denial = entry.denial;
    const std::string directory(parent_path(denial.target));
    if (size == 0) continue;
    if (size >= kFoldFrom && denial.target.starts_with('/') && !is_within(host.home, directory)) {
      if (denial.verdict.rule == Rule::not_granted && denial.verdict.fix) {
        denial.verdict.fix = {denial.verdict.fix.grants_reading() ? Fix::read : Fix::allow, directory};
      }
      denial.target = fmt::format("{}/... ({} paths)", directory, std::exchange(size, 0));
      entry.count = 1;
    }
    folded.push_back(std::move(entry));
  }
  return folded;
}

std::string denial_lines(const std::vector<CountedDenial>& denials, const Policy& policy, const HostEnv& host,
                         const std::vector<Fix>& granted = {}) {
  std::string text;
  for (std::size_t i = 0; i < denials.size() && i < kMostLines; ++i) {
    const auto& [denial, count, sandbox] = denials[i];
    const Verdict& verdict = denial.verdict;
    text +=
        fmt::format("  {:<8} {}{}{}: {}{}\n", printable(denial.operation.name()),
                    host.display(shortened(denial.target)), count > 1 ? fmt::format(" ({} times)", count) : "",
                    sandbox == kSessionCaller ? "" : ", by " + printable(sandbox), printable(shortened(verdict.reason)),
                    verdict.origin.text().empty() ? "" : " (" + printable(verdict.origin.text()) + ")");
    for (const std::string& help : advice_for(denials[i], policy, host, granted)) {
      // Part of a flag would grant some other path.
      if (help.size() <= kLongestAdvice) text += "           " + styled(help, Style::dim, STDERR_FILENO) + "\n";
    }
  }
  if (denials.size() > kMostLines) text += fmt::format("  and {} more\n", denials.size() - kMostLines);
  return text;
}

// The existing paths among the command's own words.
Strings named_paths(const Policy& policy, const HostEnv& host) {
  Strings words(policy.argv.begin() + 1, policy.argv.end());
  for (std::string argument : Strings(words)) {
    std::ranges::replace_if(argument, [](char c) { return contains("\t\n'\"=<>;|&(),", {&c, 1}); }, ' ');
    for (std::string& word : split(argument, ' ')) words.push_back(std::move(word));
  }
  words.resize(std::min(words.size(), kMostArgumentWords));
  Strings paths;
  for (std::string& word : words) {
    if (word == "~" || word.starts_with("~/")) word = host.home + word.substr(1);
    if (word.starts_with("$HOME/")) word = host.home + word.substr(5);
    std::string path = canonical_path(join_path(policy.cwd, word));
    if (path != "/" && exists(path) && std::ranges::count(paths, path) == 0) paths.push_back(std::move(path));
  }
  return paths;
}

std::string refusals(const Policy& policy, const HostEnv& host, const RunOutcome& outcome) {
  std::vector<CountedDenial> denials = outcome.findings.denials;
  // What a command that failed was told to read is no routine denial.
  const Strings named = outcome.exit_status == 0 || denials.empty() ? Strings{} : named_paths(policy, host);
  std::erase_if(denials, [&](const CountedDenial& entry) {
    return is_routine_denial(policy, host, entry.denial) && std::ranges::count(named, entry.denial.target) == 0;
  });
  if (denials.empty()) return "";
  const bool partial = outcome.findings.denials_not_kept > 0;
  std::vector<CountedDenial> lines = fold(denials, host);
  sort_by_gravity(lines);
  return heading(fmt::format("refused {}{}", partial ? "more than " : "", counted(denials.size(), "thing"))) +
         denial_lines(lines, policy, host, outcome.live_grants);
}

std::string failures(const Policy& policy, const HostEnv& host, const RunOutcome& outcome) {
  if (outcome.findings.failures.empty()) return "";
  return heading("allowed, but could not be reached") + denial_lines(outcome.findings.failures, policy, host);
}

// Reads were not seen, so the paths among the command's own words are the best evidence there is.
std::vector<CountedDenial> unreadable_arguments(const Policy& policy, const HostEnv& host, const RunOutcome& outcome) {
  std::vector<CountedDenial> found;
  if (is_within(policy.executable, policy.shim_dir())) return found;  // a tool has grants of its own
  for (const std::string& path : named_paths(policy, host)) {
    const auto is_it = [&](const CountedDenial& entry) { return entry.denial.target == path; };
    if (std::ranges::any_of(outcome.findings.denials, is_it)) continue;
    Verdict verdict = file_verdict(policy.files, path, Access::read);
    if (!verdict.allowed) found.push_back({{Operation::read, path, std::move(verdict)}, 1, policy.name});
  }
  return found;
}

std::string failure_hints(const Policy& policy, const HostEnv& host, const RunOutcome& outcome, bool is_explained) {
  if (outcome.exit_status == 0 || outcome.exit_status == 128 + SIGINT || !outcome.limits_reached.empty()) return "";
  std::string text;
  if (policy.watch < Watch::refusals) {
    const std::vector<CountedDenial> suspects = unreadable_arguments(policy, host, outcome);
    if (!suspects.empty())
      text += heading("the command names paths that it may not read") + denial_lines(suspects, policy, host);
    if (!is_explained)
      text += heading(fmt::format("exit status {}. {} were not watched; --watch all shows any that are refused",
                                  outcome.exit_status, policy.watch == Watch::none ? "Reads and writes" : "Reads"));
  }
  const bool fetches = std::ranges::count(kPackageManagers, base_name(policy.argv[0])) > 0;
  if (fetches && !policy.cache_dir.empty() && policy.network.mode == NetworkMode::off)
    text += heading(
        "the network is off, and this workspace has its own package cache; -p shared-caches uses yours, which the "
        "command could then poison");
  if (!policy.withheld_variables.empty()) {
    Strings names = policy.withheld_variables;
    names.resize(std::min(names.size(), kMostLines));
    text += heading("withheld " + printable(join(names, ", ")) + "; --env NAME forwards one");
  }
  return text;
}

std::string path_list(const Strings& paths, const HostEnv& host) {
  std::string text;
  for (std::size_t i = 0; i < paths.size() && i < kMostLines; ++i)
    text += "  " + host.display(shortened(paths[i])) + "\n";
  return paths.size() > kMostLines ? text + fmt::format("  and {} more\n", paths.size() - kMostLines) : text;
}

std::string cautions(const HostEnv& host, const RunOutcome& outcome) {
  std::string text;
  const Strings& waiting = outcome.to_review;
  if (!waiting.empty()) text += heading("files that the host may run or trust; see `cordon review`");
  for (std::size_t i = 0; i < waiting.size() && i < kMostLines; ++i) text += "  " + waiting[i] + "\n";
  if (waiting.size() > kMostLines) text += fmt::format("  and {} more\n", waiting.size() - kMostLines);
  if (!outcome.replaced_files.empty()) {
    text +=
        heading(
            "these granted files were replaced during the run, and were then unreadable; --watch all follows them") +
        path_list(outcome.replaced_files, host);
  }
  return text;
}

}  // namespace

std::string limit_text(const Limits& limits, const RunOutcome& outcome) {
  std::string text;
  for (const Limit limit : outcome.limits_reached) {
    if (limit == Limit::time && limits.time) {
      text += heading(fmt::format("the run was ended by --timeout, after {} s", limits.time->count()));
    } else if (limit == Limit::memory) {
      text += heading(fmt::format("the run {} --memory, at {} MiB",
                                  outcome.exit_status == 128 + SIGKILL ? "was ended by" : "reached",
                                  limits.memory_bytes.value_or(0) >> 20));
    } else {
      text += heading(fmt::format("the run reached --max-processes, and could not start more than {}",
                                  limits.processes.value_or(0)));
    }
  }
  return text;
}

std::string footer_text(const Policy& policy, const HostEnv& host, const RunOutcome& outcome, bool diagnostics) {
  std::string text;
  if (policy.tier == Tier::sandbox && diagnostics) {
    text = refusals(policy, host, outcome) + failures(policy, host, outcome);
    text += failure_hints(policy, host, outcome, !text.empty());
  }
  text += cautions(host, outcome);
  if (outcome.rollback_changes.value_or(0) > 0) {
    text += heading(fmt::format("{} changed; `cordon undo` takes back the last turn, `cordon rollback restore {}` all",
                                counted(*outcome.rollback_changes, "path"), outcome.id));
  }
  if (outcome.recorded) text += heading("recorded; see `cordon audit show " + outcome.id + "`");
  return text;
}

}  // namespace cordon
