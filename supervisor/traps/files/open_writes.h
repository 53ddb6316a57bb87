#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "base/fd.h"

namespace cordon {

// Copies that a sandbox is writing in place of some file. `close` is not trapped, so the sandbox's open file carries a
// lock, which the kernel lets go with its last descriptor.
class OpenWrites {
 public:
  // Gets the copy, and the file that readers are waiting on, or -1. It runs with `mutex` held.
  using Done = std::function<void(int copy, int awaited)>;

  // Hold `mutex` to call any function but `stop` and `any`.
  explicit OpenWrites(std::mutex& mutex) : mutex_(mutex) {}
  OpenWrites(const OpenWrites&) = delete;
  OpenWrites& operator=(const OpenWrites&) = delete;
  ~OpenWrites() { stop(); }

  // `given` is the sandbox's open file. With `delays_readers`, whoever opens `path` meanwhile waits for the result.
  // Throws CallError.
  void watch(const std::string& path, int given, bool delays_readers, Done done);
  // Takes the copy as it is now.
  void finish(const std::string& path);
  void finish_closed();
  void stop();
  bool any() const { return count_ > 0; }

 private:
  struct Write {
    Fd copy;
    Fd lease;
    Done done;
    unsigned looks_with_reader = 0;
  };

  void poll();

  std::mutex& mutex_;
  std::condition_variable wake_;
  std::map<std::string, Write> writes_;
  std::atomic<std::size_t> count_ = 0;  // with one that is being finished
  bool stopping_ = false;
  std::thread poller_;
};

}  // namespace cordon
