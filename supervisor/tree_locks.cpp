#include "supervisor/tree_locks.h"

#include <cstring>

#include "audit/merkle.h"
#include "base/file.h"
#include "base/path.h"

namespace cordon {
namespace {

// How much of a directory a run can write.
constexpr std::string_view kAll = "all";
constexpr std::string_view kPart = "part";

off_t byte_for(std::string_view extent, std::string_view path) {
  const Hash hash = Sha256().add(extent).add(path).finish();
  std::uint64_t number = 0;
  std::memcpy(&number, hash.data(), sizeof number);
  return static_cast<off_t>(number >> 2U);
}

std::vector<std::string_view> path_and_ancestors(std::string_view path) {
  std::vector<std::string_view> paths{path};
  while (paths.back().size() > 1) paths.push_back(parent_path(paths.back()));
  return paths;
}

}  // namespace

TreeLocks::TreeLocks(const std::string& state_dir, const Strings& trees)
    : file_(open_path(state_dir + "/trees.lock", O_RDWR | O_CREAT, 0600)) {
  for (const std::string& tree : trees) {
    shared_.insert(byte_for(kAll, tree));
    for (const std::string_view above : path_and_ancestors(tree)) shared_.insert(byte_for(kPart, above));
  }
  for (const off_t byte : shared_) {
    if (!lock(byte, F_RDLCK, F_OFD_SETLKW)) file_.reset();
  }
}

bool TreeLocks::add(const std::string& tree) {
  std::vector<off_t> bytes{byte_for(kAll, tree)};
  for (const std::string_view above : path_and_ancestors(tree)) bytes.push_back(byte_for(kPart, above));
  const std::lock_guard guard(shared_mutex_);
  for (const off_t byte : bytes) {
    if (file_ && !shared_.contains(byte) && !lock(byte, F_RDLCK, F_OFD_SETLK)) return false;
    shared_.insert(byte);
  }
  return true;
}

std::unique_ptr<TreeLocks::Exclusive> TreeLocks::lock_exclusively(const std::string& path) const {
  auto exclusive = std::make_unique<Exclusive>(*this);
  if (!exclusive->take(byte_for(kPart, path))) return nullptr;
  for (const std::string_view above : path_and_ancestors(path)) {
    if (!exclusive->take(byte_for(kAll, above))) return nullptr;
  }
  return exclusive;
}

bool TreeLocks::lock(off_t byte, short type, int command) const {
  struct flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  return TEMP_FAILURE_RETRY(::fcntl(file_.get(), command, &range)) == 0;
}

bool TreeLocks::Exclusive::take(off_t byte) {
  taken_.push_back(byte);
  return tree_locks_.lock(byte, F_WRLCK, F_OFD_SETLK);
}

TreeLocks::Exclusive::~Exclusive() {
  const std::lock_guard guard(tree_locks_.shared_mutex_);
  for (const off_t byte : taken_)
    tree_locks_.lock(byte, tree_locks_.shared_.contains(byte) ? F_RDLCK : F_UNLCK, F_OFD_SETLK);
}

}  // namespace cordon
