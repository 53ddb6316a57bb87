#include "base/quantity.h"
#include "cli/commands/approve.h"
#include "cli/flags/policy_flags.h"
#include "cli/output/run_printer.h"
#include "supervisor/sessions/registry.h"

namespace cordon {
namespace {

// What `cordon run` and `cordon shell` take.
struct RunFlags {
  PolicyFlags policy;
  RunVerbosity verbosity;
  RunOptions options;
  bool no_audit = false;
  bool no_rollback_prompt = false;
  std::optional<std::string> timeout;
  std::optional<std::string> memory;
  std::optional<std::string> max_processes;
  std::optional<std::string> approval_timeout;
};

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

int run_command(RunFlags& flags) {
  RunOptions& options = flags.options;
  if (options.argv.empty()) throw Error("usage", "no command was given", "for example: cordon run -- claude");
  if (flags.verbosity.json && !options.dry_run)
    throw Error("usage", "--json goes with --dry-run", "for a run's record, use `cordon audit show --json`");
  const HostEnv host = HostEnv::capture();
  Settings settings = settings_from_flags(flags.policy, host, options.argv);
  options.approval_timeout =
      parse_option("--approval-timeout", flags.approval_timeout, parse_duration, "90s, 30m or 1h30m");
  options.limits = limits_from(flags);
  if (options.name && !is_session_name(*options.name)) {
    throw Error("usage", shell_word(*options.name) + " cannot be a run's name",
                "use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit");
  }
  options.audit = !flags.no_audit;
  options.prompt_words = prompt_words(host);
  RunPrinter printer(flags.verbosity, host, options);
  return run(std::move(settings), host, options, printer);
}

void add_run_flags(Command& command, RunFlags& flags) {
  add_policy_flags(command, flags.policy);
  command.option("--approval-timeout", "TIME", flags.approval_timeout, "How long a request waits; by default 120s");
  command.flag("--detached", flags.options.detached, "Run in the background, for `cordon attach`");
  command.option("--name", "NAME", flags.options.name, "Name the run, for `cordon ps`, `attach`, `logs` and `stop`");
  command.option("--timeout", "TIME", flags.timeout, "End the run after this long, such as 30m, with status 124");
  command.option("--memory", "SIZE", flags.memory, "Limit the memory of all its processes together, such as 4G");
  command.option("--max-processes", "COUNT", flags.max_processes, "Limit how many processes and threads it has");
  command.flag("--dry-run", flags.options.dry_run, "Show the policy, and run nothing");
  command.flag("--json", flags.verbosity.json, "With --dry-run, print JSON");
  command.flag("-s,--silent", flags.verbosity.silent, "No banner or footer");
  command.flag("-v,--verbose", flags.verbosity.verbose, "Show the whole policy in the banner");
  command.flag("--no-diagnostics", flags.verbosity.no_diagnostics, "Leave refusals out of the footer");
  command.flag("--no-audit", flags.no_audit, "Keep no record");
  command.option("--audit-sign-key", "PEM", flags.options.audit_key_file,
                 "Sign the record with this Ed25519 or P-256 key");
  command.option("--session-id", "LABEL", flags.options.label, "Label the record");
  command.flag("--no-rollback-prompt", flags.no_rollback_prompt,
               "Accepted for nono's sake; cordon never prompts at the end");
}

void define_run(Command& command) {
  auto& flags = command.make_state<RunFlags>();
  add_run_flags(command, flags);
  command.command_line = &flags.options.argv;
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
    flags.options.argv = {shell.value_or(usual != nullptr && *usual != '\0' ? usual : "/bin/sh")};
    return run_command(flags);
  };
}

const Subcommand kRun{"run", "Run a command in a sandbox", define_run, HelpGroup::start};
const Subcommand kShell{"shell", "Start your shell in a sandbox", define_shell, HelpGroup::start};

}  // namespace

}  // namespace cordon
