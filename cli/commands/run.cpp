#include "cli/commands/run.h"

#include <nlohmann/json.hpp>

#include "base/path.h"
#include "base/quantity.h"
#include "child/host_probe.h"
#include "cli/commands/approve.h"
#include "cli/commands/attach.h"
#include "cli/commands/run_tier.h"
#include "cli/output/banner.h"
#include "cli/output/footer.h"
#include "cli/output/output.h"
#include "policy/build/policy_json.h"
#include "policy/build/tools.h"
#include "supervisor/sessions/registry.h"

namespace cordon {
namespace {

void require_supervisor(const Policy& policy, const HostAbilities& abilities) {
  if (policy.tier != Tier::sandbox || abilities.can_supervise) return;
  throw Error("supervisor-unavailable", "cannot supervise a sandbox here: " + abilities.supervision_problem,
              abilities.supervision_remedy);
}

template <typename Parse>
auto parse_option(const char* name, const std::optional<std::string>& text, Parse parse, const char* examples) {
  const auto value = parse(text.value_or(""));
  if (text && !value)
    throw Error("usage", std::string(name) + " cannot be " + shell_word(*text),
                std::string("write, for example, ") + examples);
  return value;
}

Limits limits_from(const RunFlags& flags) {
  const auto parse_processes = [](std::string_view text) {
    constexpr std::uint64_t kMostPids = 4 << 20;
    const auto count = parse_unsigned(text);
    return count > 0U && count <= kMostPids ? count : std::nullopt;
  };
  return {parse_option("--timeout", flags.timeout, parse_duration, "90s, 30m or 1h30m"),
          parse_option("--memory", flags.memory, parse_size, "512M or 4G"),
          parse_option("--max-processes", flags.max_processes, parse_processes, "256")};
}

void check_session_flags(const RunFlags& flags, const Settings& settings) {
  const Limits limits = limits_from(flags);
  if (flags.name && !is_session_name(*flags.name)) {
    throw Error("usage", shell_word(*flags.name) + " cannot be a run's name",
                "use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit");
  }
  if ((flags.detached || flags.name || limits.time || limits.needs_cgroup()) &&
      resolve_tier(settings) == Tier::container) {
    throw Error(
        "tier-conflict", "--detached, --name and the limits do not work in the container tier",
        "use --tier sandbox; or set isolation.container.memory in the profile, and put `timeout` before cordon");
  }
}

std::string parting_text(const Policy& policy, const HostEnv& host, const RunFlags& flags, const RunOutcome& outcome) {
  // Even under --silent, since the exit status does not tell one limit from another.
  std::string text = limit_text(limits_from(flags), outcome);
  if (!flags.silent) text += footer_text(policy, host, outcome, !flags.no_diagnostics);
  return flags.wind_up ? text + flags.wind_up() : text;
}

int run_command(RunFlags flags) {
  if (flags.argv.empty()) throw Error("usage", "no command was given", "for example: cordon run -- claude");
  if (flags.json && !flags.dry_run)
    throw Error("usage", "--json goes with --dry-run", "for a run's record, use `cordon audit show --json`");
  const HostEnv host = HostEnv::capture();
  Settings settings = settings_from_flags(flags.policy, host, flags.argv);
  // Whoever could read the signing key could forge the record.
  if (flags.audit_sign_key)
    settings.filesystem.hide.push_back(
        {join_path(host.cwd, *flags.audit_sign_key), Origin::own("--audit-sign-key"), false, true});
  if (const auto time = parse_option("--approval-timeout", flags.approval_timeout, parse_duration, "90s, 30m or 1h30m"))
    settings.approvals.defaults.timeout_seconds = static_cast<unsigned>(time->count());
  check_session_flags(flags, settings);
  if (settings.worktree || settings.tier) flags.project = resolve_workspace(settings, host);
  if (!flags.detached || flags.dry_run) return run_in_tier(std::move(settings), host, flags);
  return run_detached(flags.name.value_or(""), flags.silent, [&](const OnLaunch& on_launch) {
    flags.on_launch = on_launch;
    return run_in_tier(std::move(settings), host, flags);
  });
}

void define_run(Command& command) {
  auto& flags = command.make_state<RunFlags>();
  add_run_flags(command, flags);
  command.command_line = &flags.argv;
  command.examples = {"cordon run -- claude", "cordon run --allow-domain '*.npmjs.org' -- npm install",
                      "cordon run --mode read_only --scratch -- make -n",
                      "cordon run --deny '**/.env' --protect Makefile -- codex"};
  command.action = [&flags] { return run_command(flags); };
}

void define_shell(Command& command) {
  auto& flags = command.make_state<RunFlags>();
  add_run_flags(command, flags);
  auto& shell = command.make_state<std::optional<std::string>>();
  command.option("--shell", "PROGRAM", shell, "The shell; by default $SHELL");
  command.examples = {"cordon shell", "cordon shell --profile claude"};
  command.action = [&] {
    const char* usual = std::getenv("SHELL");
    flags.argv = {shell.value_or(usual != nullptr && *usual != '\0' ? usual : "/bin/sh")};
    return run_command(flags);
  };
}

const Subcommand kRun{"run", "Run a command in a sandbox", define_run};
const Subcommand kShell{"shell", "Start your shell in a sandbox", define_shell};

}  // namespace

void add_run_flags(Command& command, RunFlags& flags) {
  add_policy_flags(command, flags.policy);
  command.option("--approval-timeout", "TIME", flags.approval_timeout, "How long a request waits; by default 120s");
  command.flag("--detached", flags.detached, "Run in the background, for `cordon attach`");
  command.option("--name", "NAME", flags.name, "Name the run, for `cordon ps`, `attach`, `logs` and `stop`");
  command.option("--timeout", "TIME", flags.timeout, "End the run after this long, such as 30m, with status 124");
  command.option("--memory", "SIZE", flags.memory, "Limit the memory of all its processes together, such as 4G");
  command.option("--max-processes", "COUNT", flags.max_processes, "Limit how many processes and threads it has");
  command.flag("--dry-run", flags.dry_run, "Show the policy, and run nothing");
  command.flag("--json", flags.json, "With --dry-run, print JSON");
  command.flag("-s,--silent", flags.silent, "No banner or footer");
  command.flag("-v,--verbose", flags.verbose, "Show the whole policy in the banner");
  command.flag("--no-diagnostics", flags.no_diagnostics, "Leave refusals out of the footer");
  command.flag("--no-audit", flags.no_audit, "Keep no record");
  command.option("--audit-sign-key", "PEM", flags.audit_sign_key, "Sign the record with this Ed25519 or P-256 key");
  command.option("--session-id", "LABEL", flags.session_id, "Label the record");
  command.flag("--no-rollback-prompt", flags.no_rollback_prompt,
               "Accepted for nono's sake; cordon never prompts at the end");
}

RunOutcome run_policy(const Settings& settings, Policy policy, const HostEnv& host, const RunFlags& flags) {
  const HostAbilities abilities = probe_host();
  const Guarantees guarantees = assess_guarantees(policy, abilities);
  require_supervisor(policy, abilities);
  require_guarantees(guarantees);
  add_tools(policy, settings, host);
  if (flags.dry_run) {
    if (flags.json) print_json(policy_json(policy, abilities, guarantees));
    if (!flags.json) print(policy_text(policy, host, abilities, guarantees));
    return {};
  }
  RunOptions options{.audit = !flags.no_audit,
                     .audit_key_file = flags.audit_sign_key,
                     .session_label = flags.session_id ? flags.session_id : flags.name,
                     .limits = limits_from(flags),
                     .control = {flags.name.value_or(""), flags.detached, flags.project, prompt_words(host)},
                     .on_launch = flags.on_launch};
  options.on_start = [&](const Strings& warnings) {
    if (!flags.silent)
      print_stderr(flags.verbose ? policy_text(policy, host, abilities, guarantees)
                                 : banner_text(policy, host, guarantees));
    for (const std::string& warning : warnings) print_warning(warning);
  };
  if (flags.detached) {
    options.last_words = [&](const RunOutcome& outcome) {
      std::string text = parting_text(policy, host, flags, outcome);
      for (const std::string& warning : outcome.warnings) text += "cordon: warning: " + printable(warning) + "\n";
      return text.empty() ? text : "\n" + text;
    };
  }
  RunOutcome outcome = run_session(policy, host, abilities, guarantees, options);
  const std::string footer = flags.detached ? "" : parting_text(policy, host, flags, outcome);
  // On a terminal the command's last line may be unfinished.
  if (!footer.empty()) print_stderr((::isatty(STDERR_FILENO) != 0 ? "\n" : "") + footer);
  for (const std::string& warning : outcome.warnings) print_warning(warning);
  return outcome;
}

}  // namespace cordon
