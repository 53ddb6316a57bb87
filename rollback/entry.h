#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/fd.h"
#include "base/text.h"

// Access to a tree that a sandbox has shaped: no symlink is ever followed, and the owner's own files are reached
// whatever their modes.
namespace cordon {

// Why a step failed, as an errno.
struct SystemFailure {
  int error;
};

// Throws SystemFailure with errno.
void insist(bool succeeded);

struct FileTime {
  std::int64_t seconds = 0;
  std::int64_t nanoseconds = 0;

  static FileTime now();
  static FileTime of(std::int64_t total_nanoseconds);
  std::int64_t total() const;  // in nanoseconds; a time past 2242 counts as then
  std::string text() const;    // as format_time() gives it

  auto operator<=>(const FileTime&) const = default;
};

// What lies at a path, if anything.
struct FileState {
  mode_t mode = 0;  // with the type; 0 if nothing is there
  uid_t uid = 0;
  gid_t gid = 0;
  std::uint64_t size = 0;
  std::uint64_t links = 0;
  FileTime modified;
  FileTime changed;
  std::string inode;    // tells this file from any other, a later one with its number included
  std::string target;   // of a symlink
  std::string content;  // a regular file's name in the ObjectStore, once it is saved
  std::map<std::string, std::string> xattrs;
  bool only_as_parent = false;  // a directory that was saved for its time, because a name in it changed

  bool exists() const { return mode != 0; }
  bool is_directory() const { return S_ISDIR(mode); }
  bool is_file() const { return S_ISREG(mode); }
  bool is_hard_linked() const { return is_file() && links > 1; }
};

// Gives the owner some permission bits for as long as it lives.
class Unlock {
 public:
  Unlock() = default;
  Unlock(int fd, mode_t bits);
  Unlock(Unlock&& other) noexcept = default;
  Unlock& operator=(Unlock&&) = delete;
  ~Unlock();

 private:
  Fd handle_;  // empty if nothing was changed
  mode_t mode_ = 0;
};

// A name in an open directory. Everything here throws SystemFailure.
class Entry {
 public:
  enum class Intent : std::uint8_t { look, change };

  // Empty if a directory on the way is missing, or is something else.
  static std::optional<Entry> find(const std::string& path, Intent intent = Intent::look);
  static Entry at(const std::string& path, Intent intent = Intent::look);

  int directory() const { return directory_.get(); }
  const char* name() const { return name_.c_str(); }

  Fd handle() const;  // O_PATH
  FileState state() const;
  // Of a regular file, or with O_DIRECTORY of a directory.
  Fd open(int flags) const;
  Strings children() const;

 private:
  Entry(Fd directory, std::string name, Intent intent);

  Fd directory_;
  std::string name_;
  Unlock unlock_;
};

// Without xattrs.
FileState state_at(const std::string& path);
FileState state_of(int handle);
// The same in one call, for a path that is known to have no symlink above it.
FileState state_at_canonical(const std::string& path);

// ACLs and user attributes. `handle` may be O_PATH.
std::map<std::string, std::string> read_xattrs(int handle);

// Sets owner, xattrs, mode and time, as far as this user may.
void apply_metadata(int handle, const FileState& state);
void apply_time(int handle, const FileTime& time);

}  // namespace cordon
