#pragma once

#include <map>
#include <memory>
#include <memory_resource>
#include <optional>
#include <string>

#include "rollback/entry.h"
#include "rollback/journal_file.h"

namespace cordon {

// What a path was. The rest of its state stays in the journal, so that a run's size costs little memory.
struct Saved {
  enum class Type : std::uint8_t { absent, directory, file, other };

  std::uint64_t offset = 0;  // of its line
  std::uint32_t length = 0;
  Type type = Type::absent;
  bool only_as_parent = false;
  bool lacks_content = false;
  bool is_hard_linked = false;

  static Saved of(const FileState& state, LinePlace line);
  LinePlace line() const { return {offset, length}; }
  bool exists() const { return type != Type::absent; }
  bool is_directory() const { return type == Type::directory; }
};

// Relates today's paths to those at a turn's start ("origins"). Old states are kept by origin, so the renaming of a
// directory is one entry here, whatever it holds. Never looks at the disk.
class Layout {
 public:
  using Paths = std::map<std::string, std::string, std::less<>>;

  using SavedPaths = std::pmr::map<std::string_view, Saved>;

  const SavedPaths& saved() const { return storage_->saved; }
  const Saved* find(std::string_view origin) const;
  // Absent if it is new here.
  Saved& entry(std::string_view origin);
  // A copy that lasts as long as this does.
  std::string_view keep(std::string_view path) const;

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
  // `path` is again what belongs in its place. The `children` that it holds stay new.
  void adopt(const std::string& path, const Strings& children);

 private:
  struct Subtree {
    std::string origin;
    Paths inner;  // by the rest of the path
  };

  struct Storage {
    std::pmr::monotonic_buffer_resource memory;
    SavedPaths saved{&memory};
  };

  Subtree detach(const std::string& path);
  void attach(const std::string& path, const Subtree& subtree);
  void place(const std::string& path, const std::string& origin);
  void unplace(const std::string& path);

  std::unique_ptr<Storage> storage_ = std::make_unique<Storage>();
  Paths placed_;
  Paths locations_;  // placed_ the other way round
};

// What `path` is called after a rename. Empty if it has left the trees under rollback.
std::string path_after_rename(const std::string& path, const std::string& from, const std::string& to, bool exchange);

}  // namespace cordon
