#include "supervisor/run_directories.h"

#include <sys/file.h>

#include <climits>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "supervisor/cache_links.h"

namespace cordon {
namespace {

// Each run holds a lock on a note that lists its temporary directories. A note that nobody holds marks leftovers.
std::string notes_dir(const HostEnv& host) {
  return host.cache_dir() + "/run";
}

bool is_cordons(const std::string& path, const HostEnv& host) {
  const auto status = link_status_of(path);
  const bool named_so = base_name(path).starts_with("cordon-") || parent_path(path) == notes_dir(host);
  return status && status->st_uid == host.uid && path.starts_with('/') && named_so;
}

void sweep_leftovers(const HostEnv& host) {
  for (const std::string& name : list_directory(notes_dir(host))) {
    const std::string note = join_path(notes_dir(host), name);
    const Fd file = name.ends_with(".lock") ? open_path(note, O_RDONLY | O_NOFOLLOW) : Fd();
    if (!file || ::flock(file.get(), LOCK_EX | LOCK_NB) != 0) continue;
    const std::string listed = read_all(file.get(), 3 * PATH_MAX).value_or("");
    // An empty note is one that its run has made and not yet locked.
    for (const std::string& path : split(listed, '\0')) {
      if (is_cordons(path, host)) remove_tree(path);
    }
    if (!listed.empty()) ::unlink(note.c_str());
  }
}

}  // namespace

RunDirectories::RunDirectories(const Policy& policy, const HostEnv& host) {
  if (policy.tier != Tier::sandbox || !policy.confined()) return;
  sweep_leftovers(host);
  // Best effort: a HOME that cannot be written, as inside another sandbox, must not stop a run that needs nothing
  // there.
  try {
    make_directories(notes_dir(host));
    const std::string note = policy.run_dir + ".lock";
    const Fd file = open_path(note, O_WRONLY | O_CREAT | O_EXCL, 0600);
    // Read-only, because `cordon wrap` hands it to the command.
    const Fd& lock = locks_.emplace_back(open_path(note, O_RDONLY));
    if (file && ::flock(lock.get(), LOCK_EX) == 0) write_all(file.get(), policy.run_dir + '\0' + policy.tmpdir);
    temporary_.push_back(note);
    if (!policy.cache_dir.empty()) {
      lock_cache(policy);
      prepare_workspace_cache(policy);
    }
  } catch (const Error& error) {
    if (error.code() == "cache-conflict") throw;
  }
  try {
    for (const Grant& grant : policy.files.grants) {
      if (!grant.create || grant.path == policy.cache_dir) continue;
      if (grant.path == policy.tmpdir) make_temporary(policy.tmpdir);
      if (grant.path == policy.public_dir()) make_temporary(policy.run_dir);
      make_directories(grant.path);
    }
  } catch (const Error&) {
    for (const std::string& path : temporary_) remove_tree(path);
    throw;
  }
}

RunDirectories::~RunDirectories() {
  // The note is first in the list, and goes last.
  for (auto path = temporary_.rbegin(); path != temporary_.rend(); ++path) remove_tree(*path);
}

void RunDirectories::make_temporary(const std::string& path) {
  if (::mkdir(path.c_str(), 0700) != 0) throw_errno("directory-not-created", "create the directory " + path);
  temporary_.push_back(path);
}

void RunDirectories::lock_cache(const Policy& policy) {
  make_directories(policy.cache_dir);
  const std::string label = std::string(parent_path(policy.cache_dir)) + "/workspace";
  // A power cut can leave it empty.
  if (try_read_file(label, PATH_MAX).value_or("").empty()) replace_file(label, policy.workspace);
  Fd file = open_path(std::string(parent_path(policy.cache_dir)), O_RDONLY | O_DIRECTORY);
  ::flock(file.get(), LOCK_SH);
  locks_.push_back(std::move(file));
  if (read_file(label, PATH_MAX) != policy.workspace) {
    throw Error("cache-conflict", policy.cache_dir + " belongs to another workspace", "run `cordon cache clean --all`");
  }
}

}  // namespace cordon
