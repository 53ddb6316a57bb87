#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "policy/review/search.h"
#include "policy/review/store.h"

// A run's trail says where to search after it. It is a file from the run's first change until that search is done, so
// one that nobody holds is from a run that was killed.
namespace cordon {

// The commits that a repository's refs name.
using Tips = std::set<std::string>;

struct SavedTrail {
  std::string run;
  bool live = false;
  SearchPlan plan;
  std::optional<Tips> tips;  // from before the run's first change to the repository, if it made one
};

std::vector<SavedTrail> saved_trails(const ReviewStore& store);
bool is_live(const ReviewStore& store, const std::string& run);
void remove_trail(const ReviewStore& store, const std::string& run);

// Searches, and makes a changed item of each find.
void save_finds(const ReviewStore& store, const std::string& run, const SearchPlan& plan);

// Drops a changed item, or starts it afresh from `now` if a run may still change the file. Lock the store first.
void settle_changed(const ReviewStore& store, ReviewItem item, const Content& now);

// Thread-safe. Failures to save are thrown as Error.
class RunTrail {
 public:
  // `trees` are where the run could leave a repository.
  RunTrail(ReviewStore store, std::string run, Strings trees, SearchPlan plan);

  // For a host where cordon has no state that it can write. Call it first.
  void keep_in_memory() { unsaved_.emplace(); }
  // After the search, the changed items of such a run.
  std::vector<ReviewItem> unsaved() const;

  // Whether before_change has anything to do.
  static bool is_watched(const std::string& path);
  // Keeps what a file that the host may run or trust holds now.
  void before_change(const std::string& path);
  void before_directory_move(const std::string& from, const std::string& to);
  void changed(const std::string& path, bool is_new);
  void start();  // without a change that the search would need
  void add_tree(const std::string& tree);
  void keep_tips(const Tips& tips);

  // Makes the search. False if the run changed nothing.
  bool search();
  void end();

 private:
  void append(char letter, const std::string& text);
  void begin();
  void add_arrived(const std::string& tree);
  bool is_searched(const std::string& path) const;

  const ReviewStore store_;
  const std::string run_;
  std::mutex mutex_;
  Fd file_;
  std::optional<std::map<std::string, ReviewItem>> unsaved_;
  std::set<std::string> trees_;
  SearchPlan plan_;
  std::set<std::string> kept_;
  std::map<std::size_t, std::size_t> kept_by_kind_;
};

}  // namespace cordon
