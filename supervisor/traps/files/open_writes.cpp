#include "supervisor/traps/files/open_writes.h"

#include <sys/file.h>

#include <chrono>
#include <csignal>

#include "base/file.h"
#include "base/path.h"
#include "supervisor/traps/caller.h"

namespace cordon {
namespace {

constexpr std::size_t kMostOpen = 64;
constexpr std::chrono::milliseconds kBetweenLooks{2};
// The reader may be the writer itself.
constexpr unsigned kMostLooksWithReader = 500;

// Empty if the file is open elsewhere. Readers then see the old content a little longer.
Fd take_lease(const std::string& path) {
  Fd file(open_without_links(AT_FDCWD, path.c_str(), O_RDWR | O_NONBLOCK));
  // The holder is signalled when a reader comes, and this signal is ignored.
  if (file && (::fcntl(file.get(), F_SETSIG, SIGURG) != 0 || ::fcntl(file.get(), F_SETLEASE, F_WRLCK) != 0))
    file.reset();
  return file;
}

}  // namespace

void OpenWrites::watch(const std::string& path, int given, bool delays_readers, Done done) {
  finish(path);
  if (writes_.size() >= kMostOpen) finish_closed();
  if (writes_.size() >= kMostOpen || stopping_) throw CallError{ENFILE};
  Fd copy = checked(open_path(own_fd_path(given), O_RDONLY));
  checked(::flock(given, LOCK_EX | LOCK_NB));
  writes_[path] = {std::move(copy), delays_readers ? take_lease(path) : Fd(), std::move(done)};
  ++count_;
  if (!poller_.joinable()) poller_ = std::thread(&OpenWrites::poll, this);
  wake_.notify_one();
}

void OpenWrites::finish(const std::string& path) {
  const auto entry = writes_.extract(path);
  if (!entry) return;
  const Write& write = entry.mapped();
  write.done(write.copy.get(), write.lease.get());
  // A process that the supervisor is starting may have the descriptor too.
  if (write.lease) ::fcntl(write.lease.get(), F_SETLEASE, F_UNLCK);
  --count_;
}

void OpenWrites::finish_closed() {
  Strings closed;
  for (const auto& [path, write] : writes_) {
    if (::flock(write.copy.get(), LOCK_SH | LOCK_NB) == 0) closed.push_back(path);
  }
  for (const std::string& path : closed) finish(path);
}

void OpenWrites::poll() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    finish_closed();
    for (auto& [path, write] : writes_) {
      if (write.lease && ::fcntl(write.lease.get(), F_GETLEASE) != F_WRLCK &&
          ++write.looks_with_reader > kMostLooksWithReader)
        write.lease.reset();
    }
    if (writes_.empty()) {
      wake_.wait(lock);
    } else {
      wake_.wait_for(lock, kBetweenLooks);
    }
  }
}

void OpenWrites::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    while (!writes_.empty()) finish(writes_.begin()->first);
  }
  wake_.notify_one();
  if (poller_.joinable()) poller_.join();
}

}  // namespace cordon
