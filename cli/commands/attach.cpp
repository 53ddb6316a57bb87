#include "base/host_env.h"
#include "cli/flags/command.h"
#include "cli/output/output.h"
#include "supervisor/sessions/detach.h"

namespace cordon {
namespace {

int attach(const std::optional<std::string>& wanted) {
  const SessionStore store(HostEnv::capture().state_dir());
  const SessionInfo session = find_detached(store, wanted);
  const std::string label = session.name.empty() ? session.id : printable(session.name);
  const auto on_ready = [&] { print_stderr("cordon: attaching to " + label + "; Ctrl-] then d detaches\n"); };
  if (const std::optional<int> status = attach_terminal(store, session.id, label, on_ready)) return *status;
  print_stderr("\ncordon: detached; to return: cordon attach " + label + "\n");
  return 0;
}

void define_attach(Command& command) {
  auto& wanted = command.make_state<std::optional<std::string>>();
  command.positional("RUN", wanted, "A name or an id; may be left out if there is only one");
  command.examples = {"cordon attach refactor"};
  command.action = [&wanted] { return attach(wanted); };
}

void define_detach(Command& command) {
  auto& wanted = command.make_state<std::optional<std::string>>();
  command.positional("RUN", wanted, "A name or an id; may be left out if there is only one");
  command.examples = {"cordon detach refactor"};
  command.action = [&wanted] {
    const SessionStore store(HostEnv::capture().state_dir());
    detach_terminal(store, find_detached(store, wanted).id);
    return 0;
  };
}

const Subcommand kAttach{"attach", "Put a detached run on this terminal", define_attach, HelpGroup::during};
const Subcommand kDetach{"detach", "Take a run off the terminal that is attached to it", define_detach,
                         HelpGroup::during};

}  // namespace

}  // namespace cordon
