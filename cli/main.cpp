#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>

#include "base/error.h"
#include "base/file.h"
#include "broker/git_shims.h"
#include "broker/shim.h"
#include "child/keeper.h"
#include "cli/flags/command.h"
#include "cli/output/output.h"
#include "cli/output/unchecked.h"
#include "supervisor/job_control.h"

namespace cordon {
namespace {

// Otherwise the first file opened would be taken for a standard stream. The command still finds it closed.
void fill_closed_streams() {
  while (Fd filler = open_path("/dev/null", O_RDWR)) {
    if (filler.get() > STDERR_FILENO) return;
    filler.release();
  }
}

int run_main(const Strings& arguments) {
  fill_closed_streams();
  if (const auto tool = shim_name()) {
    const std::optional<int> status = run_git_shim(*tool, arguments);
    return status ? *status : run_shim(*tool, arguments);
  }
  if (!arguments.empty() && arguments[0] == kSweepCommand) {
    for (auto path = arguments.rbegin(); path + 1 != arguments.rend(); ++path) remove_tree(*path);
    return 0;
  }
  // Two of these speak to a program, and the third makes the check.
  constexpr std::array kQuiet{"hook", "completions", "review"};
  if (!arguments.empty() && !arguments[0].starts_with('_') && std::ranges::count(kQuiet, arguments[0]) == 0)
    warn_of_unchecked_runs();
  const int status = dispatch(arguments);
  if (status == 128 + SIGINT) JobControl::die_if_interrupted();
  return status;
}

}  // namespace
}  // namespace cordon

int main(int argc, char** argv) {
  try {
    // Nothing is buffered, and freeing OpenSSL's tables would only delay the exit.
    std::_Exit(cordon::run_main({argv + std::min(argc, 1), argv + argc}));
  } catch (const cordon::Error& error) {
    cordon::print_error(error);
    return error.exit_status();
  } catch (const std::exception& error) {
    cordon::print_error({"internal-error", error.what(), "please report this, with the command that you ran"});
    return cordon::kExitRefused;
  }
}
