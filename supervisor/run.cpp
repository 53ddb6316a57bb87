#include "supervisor/run.h"

#include <set>

#include <nlohmann/json.hpp>

#include "audit/write/recorder.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/build/build.h"
#include "supervisor/export/record_rules.h"
#include "supervisor/export/sender.h"
#include "supervisor/session.h"
#include "supervisor/sessions/detach.h"
#include "tiers/resolved_policy.h"
#include "tiers/under_ceiling.h"
#include "tiers/worktree_policy.h"

namespace cordon {
namespace {

void apply_options(const RunOptions& options, const HostEnv& host, Settings& settings) {
  // Whoever could read the signing key could forge the record.
  if (options.audit_key_file)
    settings.filesystem.hide.push_back(
        {join_path(host.cwd, *options.audit_key_file), Origin::own("--audit-sign-key"), false, true});
  if (options.approval_timeout)
    settings.approvals.defaults.timeout_seconds = static_cast<unsigned>(options.approval_timeout->count());
  const bool needs_session = options.detached || options.name || options.limits.time || options.limits.needs_cgroup();
  if (needs_session && resolve_tier(settings) == Tier::container) {
    throw Error(
        "tier-conflict", "--detached, --name and the limits do not work in the container tier",
        "use --tier sandbox; or set isolation.container.memory in the profile, and put `timeout` before cordon");
  }
}

std::string container_name(const PreparedRun& run) {
  return "cordon-" + run.id;
}

PreparedRun prepare(ResolvedPolicy& resolved, Assessment assessment, std::optional<ContainerRuntime> runtime,
                    const HostEnv& host, const RunOptions& options) {
  const Policy& policy = resolved.policy();
  PreparedRun run{
      policy, host, options, new_run_id(), resolved.project().workspace, std::move(assessment), std::move(runtime)};
  if (run.runtime) {
    const bool terminal = ::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0;
    run.container_argv = container_argv(policy, run.assessment.container.value(), *run.runtime,
                                        {container_name(run), host.uid, ::getegid(), terminal});
    return run;
  }
  if (const HostAbilities& abilities = run.assessment.abilities;
      policy.tier == Tier::sandbox && !abilities.can_supervise) {
    throw Error("supervisor-unavailable", "cannot supervise a sandbox here: " + abilities.supervision_problem,
                abilities.supervision_remedy);
  }
  require_guarantees(run.assessment.guarantees);
  resolved.add_tools();
  return run;
}

RunOutcome run_in_container(const PreparedRun& run, RunObserver& observer) {
  const ContainerPlan& plan = run.assessment.container.value();
  const std::unique_ptr<Recorder> recorder = start_record(
      run, container_run_json(run).dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace),
      [&observer](const std::string& cause) { observer.on_warning("the record is incomplete: " + cause); });
  start_sender(run.host, run.id);
  observer.on_start(run);
  Environment environment = run.runtime.value().environment;
  for (const auto& [name, value] : plan.set) environment[name] = value;
  // A mount cannot protect what does not exist, so the least that is owed is to say that it now does.
  std::set<std::string> missing;
  for (const Restriction& rule : plan.mounts.unenforced) {
    if (!rule.pattern.is_glob() && !exists(rule.pattern.root())) missing.insert(rule.pattern.root());
  }
  RunOutcome outcome{.id = run.id, .exit_status = kExitRefused, .recorded = recorder != nullptr};
  try {
    outcome.exit_status = run_container(run.container_argv, environment, container_name(run));
  } catch (const Error& error) {
    outcome.container_failure = error;
  }
  for (const std::string& path : missing) {
    if (exists(path))
      observer.on_warning("the container created " + path + ", which the host may run or trust: review it");
  }
  if (recorder) outcome.warnings = recorder->finish(outcome.exit_status);
  return outcome;
}

void settle_worktree(Worktree* worktree, const Policy& policy, RunOutcome& outcome) {
  outcome.worktree = worktree;
  outcome.worktree_removed = worktree != nullptr && worktree->remove_if_unchanged();
  if (outcome.worktree_removed && !policy.cache_dir.empty()) remove_tree(std::string(parent_path(policy.cache_dir)));
}

int run_here(Settings settings, const HostEnv& host, const RunOptions& options, RunObserver& observer,
             const OnLaunch& on_launch) {
  ResolvedPolicy resolved(std::move(settings), host, options.argv);
  Assessment assessment = resolved.assess();  // its refusals come before anything is made
  std::optional<ContainerRuntime> runtime;
  if (assessment.container) {
    const Availability availability = resolved.probe(Tier::container);
    availability.require(Tier::container);
    runtime = availability.runtime;
  }
  std::unique_ptr<Worktree> worktree;
  if (const bool needed = needs_worktree(resolved.project()); needed && options.dry_run) {
    resolved.add_notice("a real run has a new worktree in place of this workspace");
  } else if (needed) {
    worktree = make_worktree(resolved.project(), host);
    resolved.move_to(*worktree);
    observer.on_worktree(*worktree);
    assessment = resolved.assess();
  }
  const PreparedRun run = prepare(resolved, std::move(assessment), std::move(runtime), host, options);
  if (options.dry_run) {
    observer.on_dry_run(run);
    return 0;
  }
  const auto last_words = [&](RunOutcome& outcome) {
    settle_worktree(worktree.get(), run.policy, outcome);
    return observer.last_words(run, outcome);
  };
  RunOutcome outcome =
      run.runtime ? run_in_container(run, observer) : run_session(run, observer, on_launch, last_words);
  if (options.detached) return outcome.exit_status;
  settle_worktree(worktree.get(), run.policy, outcome);
  observer.on_end(run, outcome);
  return outcome.exit_status;
}

}  // namespace

int run(Settings settings, const HostEnv& host, const RunOptions& options, RunObserver& observer) {
  settings = under_ceiling(std::move(settings), host);
  RunOptions settled = options;
  settled.audit_key_file = settle_record({options.audit, options.audit_key_file}, host, settings);
  apply_options(settled, host, settings);
  const auto here = [&](const OnLaunch& on_launch) {
    return run_here(std::move(settings), host, settled, observer, on_launch);
  };
  if (!settled.detached || settled.dry_run) return here({});
  return run_detached(here, [&](const std::string& id) { observer.on_detached(id); });
}

nlohmann::ordered_json container_run_json(const PreparedRun& run) {
  nlohmann::ordered_json description = assessment_json(run.policy, run.assessment);
  description["container"]["runtime"] = run.runtime.value().name;
  if (run.options.dry_run) description["container"]["argv"] = run.container_argv;
  return description;
}

}  // namespace cordon
