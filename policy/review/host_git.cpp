#include "policy/review/host_git.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/memory_file.h"

namespace cordon {

SubprocessResult HostGit::run(const Strings& arguments, std::string_view input) const {
  const auto git = find_trusted_program("git", search_path_, writable_);
  if (!git)
    throw Error("git-not-found", "there is no git on PATH that a sandbox could not have changed", "install git", 1);
  const Fd given = memory_file(input, O_RDONLY);
  Subprocess request{.argv = {*git, "--no-replace-objects", "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"},
                     .environment = {{"GIT_CONFIG_NOSYSTEM", "1"}, {"GIT_ALLOW_PROTOCOL", "none"}, {"LC_ALL", "C"}},
                     .timeout = std::chrono::seconds(20),
                     .output_limit = std::size_t{64} << 20};
  request.input = given.get();
  request.argv.insert(request.argv.end(), arguments.begin(), arguments.end());
  return run_subprocess(request);
}

void HostGit::require(const Strings& arguments) const {
  const SubprocessResult result = run(arguments);
  if (result.status != 0)
    throw Error("git-failed", "git failed: " + std::string(trim(result.err)), "mend that, and try again", 1);
}

}  // namespace cordon
