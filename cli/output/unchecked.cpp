#include "cli/output/unchecked.h"

#include <algorithm>

#include "base/file.h"
#include "cli/output/output.h"
#include "policy/build/git_layout.h"
#include "policy/review/decide.h"

namespace cordon {

std::vector<ReviewStore> stores_here(const HostEnv& host) {
  std::vector<ReviewStore> stores = ReviewStore::above(host.state_dir(), host.cwd);
  // A linked worktree lies elsewhere.
  ReviewStore own(host.state_dir(), review_project(host.cwd, find_repository(host.cwd)));
  if (std::ranges::count(stores, own.project(), &ReviewStore::project) == 0 && exists(own.directory()))
    stores.push_back(std::move(own));
  return stores;
}

void warn_of_unchecked_runs() {
  try {
    const HostEnv host = HostEnv::capture();
    for (const ReviewStore& store : stores_here(host)) {
      const Strings runs = unchecked_runs(store);
      if (runs.empty()) continue;
      print_warning("run " + runs.back() +
                    " did not end in order, so the repositories and settings that it may have left in " +
                    host.display(store.project()) + " are unchecked; run `cordon review` before git");
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the command reports a missing HOME itself, if it needs one
  }
}

}  // namespace cordon
