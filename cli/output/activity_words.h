#pragma once

#include <string>
#include <utility>
#include <vector>

#include "audit/read/activity.h"
#include "base/host_env.h"

// What `audit show` and `audit report` both say. Nothing here is escaped.
namespace cordon {

using TallyRow = std::pair<std::string, Tally::Row>;

// Gravest first, and without the routine ones.
std::vector<TallyRow> rows_by_gravity(const Tally& tally);
// Empty if no row is routine.
std::string routine_line(const Tally& tally);

std::string fold_line(const Activity::Fold& fold, const HostEnv& host);
// Empty if there are none.
std::string programs_line(const Tally& programs);

// Relative, if it is in the workspace.
std::string project_path(const std::string& path, const RunSummary& run);

}  // namespace cordon
