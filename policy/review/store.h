#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/text.h"
#include "policy/review/content.h"

namespace cordon {

// One thing that may wait for `cordon review`.
struct ReviewItem {
  enum class Kind : std::uint8_t {
    changed,     // in effect; `content` is what was there before
    held,        // not in effect; `content` is what would be there
    hook,        // held, and in effect inside sandboxes
    hooks_path,  // the same for core.hooksPath in the config at `path`; `content` is its value
    committed,   // not in effect; `content` is what the index or a commit has
  };

  Kind kind = Kind::changed;
  std::string path;
  Content content;
  std::string reason;
  Strings runs;

  // If the file lies in a work tree, and git has been told to look past it, or has removed it.
  std::string work_tree;
  std::string common_dir;
  std::string git_dir;
  std::string staged;       // the id that the index gives to the held content, in bytes
  bool conflicted = false;  // that id is one side of a conflict

  std::string relative_path() const { return path.substr(work_tree.size() + 1); }
};

// "changed", "held" or "staged".
std::string_view state_name(ReviewItem::Kind kind);

// What the runs in one project have left for review, in cordon's state. Changes throw Error.
class ReviewStore {
 public:
  ReviewStore(const std::string& state_dir, std::string project);

  // Holds every project's store.
  static std::string root(const std::string& state_dir) { return state_dir + "/review"; }
  static std::vector<ReviewStore> all(const std::string& state_dir);
  // Those that exist for a path and the directories above it.
  static std::vector<ReviewStore> above(const std::string& state_dir, const std::string& path);

  const std::string& project() const { return project_; }
  const std::string& directory() const { return directory_; }
  // A directory of the store's, which is made if need be.
  std::string make(const std::string& name) const;
  // Keeps other processes and threads out, from reading an item to saving it.
  [[nodiscard]] Fd lock() const;

  std::vector<ReviewItem> items(ReviewItem::Kind kind) const;
  std::vector<ReviewItem> items() const;
  std::optional<ReviewItem> find(ReviewItem::Kind kind, const std::string& path) const;
  void save(const ReviewItem& item) const;
  void erase(ReviewItem::Kind kind, const std::string& path) const;

 private:
  std::string file_of(ReviewItem::Kind kind, const std::string& path) const;

  std::string project_;
  std::string directory_;
};

struct GitLayout;

// What a workspace's items are filed under: its repository's main work tree, or itself.
std::string review_project(const std::string& workspace, const std::optional<GitLayout>& repository);

}  // namespace cordon
