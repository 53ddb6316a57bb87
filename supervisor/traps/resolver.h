#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/file.h"
#include "supervisor/traps/caller.h"

namespace cordon {

// A path as the caller would have resolved it, pinned by a descriptor so that what is checked is what is used.
struct Resolved {
  int error = 0;             // the directory that holds the name was not reached; nothing else is then set
  bool name_failed = false;  // the directory was reached, and `error` is from looking the name up in it
  std::string path;          // canonical; for an object without a name, what procfs calls it
  Fd parent;
  std::string name;                  // within `parent`; "." if the path ended in a dot, two dots or the root
  std::string spelled_name;          // as given, with any trailing slash, for calls whose errno depends on that
  Fd object;                         // instead of `parent`: a pipe, a memfd or a deleted file, reached by descriptor
  std::optional<FileStatus> status;  // of the name itself; empty if there is none
  Strings links;                     // the ordinary symlinks that were followed
  bool through_proc = false;

  bool is(mode_t type) const { return status && (status->st_mode & S_IFMT) == type; }
  bool ends_in_dots() const { return name == "."; }
  bool has_trailing_slash() const { return spelled_name.ends_with('/'); }
  // An O_PATH descriptor for the thing itself.
  Fd open_handle() const;
};

enum class LastLink : std::uint8_t {
  follow,
  follow_to_create,  // as O_CREAT does: not past a trailing slash
  keep,              // unless a trailing slash asks for the directory behind it
  always_keep,       // for calls that make, remove or rename the name
};

// `keeper` tells whose entries in procfs may be followed. `restrictions` are openat2's RESOLVE_ flags.
Resolved resolve(Caller& caller, pid_t keeper, int directory, const std::string& path, LastLink last,
                 std::uint64_t restrictions = 0);

// `path` from the root, as the caller has spelled it. Empty if that is not simply told.
std::string spell_from_root(Caller& caller, int directory, const std::string& path);

// What a descriptor of the caller's, or AT_FDCWD, refers to.
Resolved resolve_descriptor(Caller& caller, int fd);
// The same for one that the supervisor holds.
Resolved resolve_object(Fd object);

}  // namespace cordon
