#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/host_env.h"
#include "rollback/changes.h"

namespace cordon {

// The paths that the user's words stand for. Throws Error for one that the run knows nothing of.
Strings chosen_paths(const Baseline& baseline, const Changes& changes, const Strings& words, const HostEnv& host);

// A unified diff, or one line that says why there is none.
Strings hunks_of(const Baseline& baseline, const Change& change);

// The files that the host may run, and that a restore would give a content of the run's making.
Strings revived_host_files(const Baseline& baseline, const Changes& changes);

// A restore goes by the saved paths, which may not be those of the project that the user is thinking of. These throw
// Error if the workspace has gone, and if it is elsewhere while the current directory has a run of its own.
void require_workspace(const RollbackInfo& info, const Changes& changes);
void require_latest_here(const RollbackInfo& info, const HostEnv& host);
// Throws Error unless the run has this turn, and all is saved that is needed to go back to before it.
void require_turn(const RollbackRecord& record, std::size_t turn);

struct TurnOfRun {
  std::string id;
  std::size_t turn = 0;
};
// The last turn that changed something in the project around the current directory, and has not been undone. Throws
// Error if a later run, which may have been there, is lost.
std::optional<TurnOfRun> last_turn_here(const HostEnv& host);

struct ContentCheck {
  std::size_t sound = 0;  // distinct contents
  Strings damaged;        // paths
};
// A read error is not damage: it throws SystemFailure.
ContentCheck check_contents(const RollbackRecord& record);

// With the contents that no other run shares. Throws Error.
void remove_saved_runs(const std::string& state_dir, const Strings& ids);

}  // namespace cordon
