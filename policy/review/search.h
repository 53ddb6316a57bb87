#pragma once

#include <ctime>
#include <map>
#include <set>
#include <string>

#include "base/text.h"

// Looks for what a run has left that the host's git or tools would run, where no rule of a path could stop it.
namespace cordon {

struct SearchPlan {
  timespec since{};               // what has not changed since is not the run's
  Strings guarded;                // git directories whose every change was checked as it was made
  std::string work_tree;          // the run's own
  Strings hook_dirs;              // from its top; git looks for these in any other work tree too
  std::set<std::string> changed;  // directories in which a name changed
  std::set<std::string> trees;    // to be walked, where that is not known
  std::set<std::string> arrived;  // trees that were moved, or made into git directories: all in them counts as new
};

// Each path, with why it matters. The reason is empty where weigh() can tell.
std::map<std::string, std::string> search_project(const SearchPlan& plan);

// The files beneath a directory that the host may run or trust.
Strings host_run_files_in(const std::string& directory);

}  // namespace cordon
