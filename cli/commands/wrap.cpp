#include <algorithm>

#include "base/file.h"
#include "child/host_probe.h"
#include "child/launch.h"
#include "cli/flags/policy_flags.h"
#include "cli/output/banner.h"
#include "cli/output/output.h"
#include "supervisor/run_directories.h"

namespace cordon {
namespace {

struct WrapFlags {
  PolicyFlags policy;
  Strings argv;
  bool silent = false;
  bool dry_run = false;
};

// A rule that would silently go unenforced is an error; a convenience that cannot work is dropped.
void strip_supervised_features(Settings& settings) {
  const auto refuse_if = [](bool asked, const std::string& feature) {
    if (asked)
      throw Error("needs-supervisor", feature + " cannot work without a supervisor",
                  "use `cordon run`, or leave it out");
  };
  refuse_if(!settings.broker.tools.empty() || !settings.broker.blocked_commands.empty(), "a command policy");
  refuse_if(settings.rollback.enabled, "rollback");
  refuse_if(settings.approvals.capability_elevation, "asking for approval");
  refuse_if(!settings.environment.secrets.empty(), "fetching a secret");
  refuse_if(settings.worktree || resolve_tier(settings) != Tier::sandbox, "any tier but sandbox");
  const NetworkSettings& network = settings.network;
  refuse_if(!network.open_ports.empty() || !network.listen_ports.empty() || !network.connect_ports.empty(),
            "opening single ports");
  for (const SocketSetting& socket : settings.filesystem.unix_sockets)
    refuse_if(socket.from_flag && (socket.bind || socket.scope != SocketScope::file), socket.origin.text());
  settings.network.optional_credentials.clear();
  std::erase_if(settings.network.allow_domains,
                [](const Sourced& host) { return host.origin.kind == Origin::Kind::saved_approval; });
  settings.open_urls = {};
}

// Using `wrap` accepts the loss of what only a supervisor gives, but not of a fence or of a rule that was asked for.
void require_essentials(const Policy& policy, Guarantees guarantees) {
  const bool asked_to_protect = std::ranges::any_of(policy.files.restrictions, [](const Restriction& rule) {
    return !rule.hides && rule.lifting == Lifting::by_its_author;
  });
  std::erase_if(guarantees, [&](const GuaranteeStatus& status) {
    const Guarantee guarantee = status.info->guarantee;
    return guarantee == Guarantee::metadata || guarantee == Guarantee::sockets || guarantee == Guarantee::processes ||
           (guarantee == Guarantee::protect && !asked_to_protect);
  });
  require_guarantees(guarantees);
}

// Inside a sandbox the user's configuration is closed. The outer run has applied it, and this one can only narrow that.
Settings settings_within_reach(const WrapFlags& flags, HostEnv host) {
  const bool closed = !host.get("CORDON_SANDBOX").empty() && !open_path(host.config_dir(), O_RDONLY) && errno == EACCES;
  if (closed) host.variables["XDG_CONFIG_HOME"] = "/nonexistent";
  Settings settings = settings_from_flags(flags.policy, host, flags.argv);
  if (closed)
    settings.notices.emplace_back(
        "your config and profiles cannot be read inside this sandbox, and are not applied again");
  return settings;
}

int wrap(const WrapFlags& flags) {
  if (flags.argv.empty()) throw Error("usage", "no command was given", "for example: cordon wrap -- make");
  const HostEnv host = HostEnv::capture();
  Settings settings = settings_within_reach(flags, host);
  strip_supervised_features(settings);
  settings.supervised = false;
  const Policy policy = build_policy(settings, host, flags.argv);
  if (policy.network.needs_proxy()) {
    throw Error("needs-supervisor", "a list of hosts cannot work without a supervisor",
                "add --allow-net or --block-net, or use `cordon run`");
  }
  HostAbilities abilities = probe_host();
  abilities.can_supervise = false;
  abilities.supervision_problem = "`cordon wrap` has no supervisor";
  abilities.supervision_remedy = "use `cordon run`";
  const Guarantees guarantees = assess_guarantees(policy, abilities);
  require_essentials(policy, guarantees);
  if (flags.dry_run) {
    print(policy_text(policy, host, abilities, guarantees));
    return 0;
  }
  ProcessState process = ProcessState::capture(false);
  RunDirectories directories(policy, host);
  // The command holds the lock on its temporary directory, which a later run removes once that is free.
  if (directories.lock_fd() >= 0) process.fds.push_back({directories.lock_fd(), directories.lock_fd()});
  LaunchPlan plan(policy.executable, policy.argv, policy.environment, policy.cwd == host.cwd ? "" : policy.cwd,
                  std::move(process));
  plan.confine(policy, abilities);
  if (!flags.silent) print_stderr(banner_text(policy, host, guarantees));
  int no_channel = -1;
  throw plan.describe(plan.execute(no_channel));
}

void define(Command& command) {
  auto& flags = command.make_state<WrapFlags>();
  add_policy_flags(command, flags.policy);
  command.flag("-s,--silent", flags.silent, "No banner");
  command.flag("--dry-run", flags.dry_run, "Show the policy, and run nothing");
  command.command_line = &flags.argv;
  command.examples = {"cordon wrap -- make test", "cordon wrap --mode read_only -- ./untrusted-script"};
  command.action = [&flags] { return wrap(flags); };
}

const Subcommand kWrap{"wrap", "Confine a command and execute it, with no supervisor, proxy or record", define};

}  // namespace
}  // namespace cordon
