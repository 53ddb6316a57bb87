#pragma once

#include <set>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "rollback/changes.h"

namespace cordon {

// Changes as a person thinks of them: files, and in place of a repository's internals what has moved in it.
struct Overview {
  // What the journal keeps for each turn is bounded: a large directory is one item, and the items are few.
  enum class Extent : std::uint8_t { whole, bounded };

  struct Item {
    Change::Kind kind = Change::Kind::modified;
    std::string path;
    std::string location;
    mode_t mode_before = 0;
    mode_t mode_now = 0;
    std::uint64_t folded = 0;  // if not 0, it stands for so many changes at or beneath `path`
    bool conflict = false;
  };

  // A value is an object's id or "ref: NAME", and empty where the ref does not exist.
  struct RefMove {
    std::string name;
    std::string before;
    std::string now;
  };

  struct Repository {
    std::string git_dir;
    std::vector<RefMove> refs;
    bool staged_differs = false;
    bool is_held = false;
  };

  std::vector<Item> items;
  std::uint64_t unlisted = 0;
  std::vector<Repository> repositories;

  // Throws SystemFailure.
  static Overview of(const Baseline& baseline, const Changes& changes, Extent extent);
  // The one that was written at the turn's end; failing that, one made now. Throws Error too.
  static Overview of_turn(const RollbackRecord& record, std::size_t turn);
  nlohmann::ordered_json line() const;

  // False if there is nothing but git's own upkeep, such as a refreshed index.
  bool has_work() const;
  // Makes one item of all that lie at or beneath each of `directories`.
  void fold(const std::set<std::string, std::less<>>& directories);
};

}  // namespace cordon
