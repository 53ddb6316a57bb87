#include "cli/commands/run_container.h"

#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/write/recorder.h"
#include "base/file.h"
#include "cli/output/footer.h"
#include "cli/output/output.h"

namespace cordon {
namespace {

std::string row(std::string_view label, const std::string& text) {
  return labelled_row(label, printable(text));
}

std::string container_banner(const Policy& policy, const ContainerPlan& plan, const ContainerRuntime& runtime,
                             const HostEnv& host) {
  std::string text = fmt::format("{} {} in {}, in a {} container\n", styled("cordon:", Style::bold, STDERR_FILENO),
                                 mode_name(policy.mode), host.display(policy.workspace), runtime.name);
  text += row("image", plan.image) + row("network", plan.network);
  Strings waived;
  for (const Guarantee guarantee : plan.waived) waived.emplace_back(guarantee_name(guarantee));
  if (!waived.empty()) text += row("waived", join(waived, ", "));
  for (const Strings* notices : {&policy.notices, &plan.notices}) {
    for (const std::string& notice : *notices) text += row("note", notice);
  }
  return text;
}

// A mount cannot protect what does not exist, so the least that is owed is to say that it now does.
void warn_of_new_protected_files(const ContainerPlan& plan, const std::function<void()>& run) {
  Strings missing;
  for (const Restriction& rule : plan.mounts.unenforced) {
    if (!rule.pattern.is_glob() && !exists(rule.pattern.root())) missing.push_back(rule.pattern.root());
  }
  run();
  for (const std::string& path : std::set(missing.begin(), missing.end())) {
    if (exists(path)) print_warning("the container created " + path + ", which the host may run or trust: review it");
  }
}

}  // namespace

int run_in_container(const Settings& settings, const Policy& policy, const Policy& project,
                     const ContainerRuntime& runtime, const HostEnv& host, const RunFlags& flags) {
  const Assessment assessment = assess_policy(settings, policy, project, host);
  const ContainerPlan& plan = assessment.container.value();
  const std::string id = new_run_id();
  const ContainerLaunch launch{"cordon-" + id, host.uid, ::getegid(),
                               ::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0};
  const Strings argv = container_argv(policy, plan, runtime, launch);
  nlohmann::ordered_json description = assessment_json(policy, assessment);
  description["container"]["runtime"] = runtime.name;
  const std::string banner = container_banner(policy, plan, runtime, host);
  const std::string command = row("command", shell_line(argv));
  if (flags.dry_run) {
    description["container"]["argv"] = argv;
    flags.json ? print_json(description) : print(banner + command);
    return 0;
  }
  std::unique_ptr<Recorder> recorder;
  if (!flags.no_audit) {
    recorder = Recorder::start(
        {.id = id,
         .state_dir = host.state_dir(),
         .signing_key_file = flags.audit_sign_key,
         .session_label = flags.session_id,
         .argv = policy.argv,
         .cwd = policy.cwd,
         .workspace = policy.workspace,
         .policy_json = description.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace),
         .on_failure = [](const std::string& cause) { print_warning("the record is incomplete: " + cause); }});
  }
  if (!flags.silent) print_stderr(banner + (flags.verbose ? command : ""));
  Environment environment = runtime.environment;
  for (const auto& [name, value] : plan.set) environment[name] = value;
  int status = kExitRefused;
  try {
    warn_of_new_protected_files(plan, [&] { status = run_container(argv, environment, launch.name); });
  } catch (const Error& error) {
    print_error(error);
  }
  for (const std::string& warning : recorder ? recorder->finish(status) : Strings{}) print_warning(warning);
  if (!flags.silent)
    print_stderr(footer_text(policy, host, {.id = id, .exit_status = status, .recorded = recorder != nullptr}, false));
  if (flags.wind_up) print_stderr(flags.wind_up());
  return status;
}

}  // namespace cordon
