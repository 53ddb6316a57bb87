#pragma once

#include <map>
#include <optional>
#include <string>

#include "rollback/entry.h"

namespace cordon {

// Relates today's paths to those at a run's start ("origins"). Old states are kept by origin, so the renaming of a
// directory is one entry here, whatever it holds. Never looks at the disk.
class Layout {
 public:
  using Paths = std::map<std::string, std::string, std::less<>>;

  std::map<std::string, FileState, std::less<>> saved;

  // Empty inside a directory that the run made or brought in.
  std::optional<std::string> origin_of(const std::string& path) const;
  // Empty if its place is gone, or taken by something else.
  std::optional<std::string> location_of(const std::string& origin) const;

  // What `path` would be called if the directories above it had not been renamed.
  std::string slot_of(const std::string& path) const;

  // For each renamed directory its origin, and "" for a path whose whole content is new.
  const Paths& placed() const { return placed_; }
  bool is_renamed(const std::string& path) const;
  bool has_placed_within(const std::string& path) const;

  // At least one side is a directory. An empty path lies outside the trees under rollback.
  void rename(const std::string& from, const std::string& to, bool exchange);
  // What is at `path` no longer descends from anything original.
  void mark_new(const std::string& path);
  // `path` becomes its own origin again. The `children` that it holds stay new.
  void adopt(const std::string& path, const Strings& children);

 private:
  struct Subtree {
    std::string origin;
    Paths inner;  // by the rest of the path
  };

  Subtree detach(const std::string& path);
  void attach(const std::string& path, const Subtree& subtree);
  void place(const std::string& path, const std::string& origin);
  void unplace(const std::string& path);

  Paths placed_;
  Paths locations_;  // placed_ the other way round
};

}  // namespace cordon
