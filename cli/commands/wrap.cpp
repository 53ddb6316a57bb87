
#include "cli/flags/policy_flags.h"
#include "cli/output/banner.h"
#include "cli/output/output.h"
#include "supervisor/unsupervised.h"

namespace cordon {
namespace {

struct WrapFlags {
  PolicyFlags policy;
  Strings argv;
  bool silent = false;
  bool dry_run = false;
};

int wrap(const WrapFlags& flags) {
  if (flags.argv.empty()) throw Error("usage", "no command was given", "for example: cordon wrap -- make");
  const HostEnv host = HostEnv::capture();
  return run_unsupervised(settings_within_reach(flags.policy, host, flags.argv), host, flags.argv, flags.dry_run,
                          [&](const Policy& policy, const Assessment& assessment) {
                            if (flags.dry_run)
                              print(policy_text(policy, host, assessment.abilities, assessment.guarantees));
                            if (!flags.dry_run && !flags.silent)
                              print_stderr(banner_text(policy, host, assessment.guarantees));
                          });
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

const Subcommand kWrap{"wrap", "Confine a command and execute it, with no supervisor, proxy or record", define,
                       HelpGroup::start};

}  // namespace
}  // namespace cordon
