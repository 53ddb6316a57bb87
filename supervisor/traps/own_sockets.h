#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <unordered_set>

#include "base/file.h"
#include "base/ip_address.h"

namespace cordon {

// Which addresses the sandbox itself serves. No socket is held open here: that would keep its port alive.
// Thread-safe.
class OwnSockets {
 public:
  enum class Owner : std::uint8_t { nobody, sandbox, host };

  void add_ip(int socket);
  // Who would receive a connection or datagram sent to this loopback address now.
  Owner owner_of(const IpEndpoint& destination, bool stream) const;
  // Whether a socket bound to `local` would get what is meant for one of the host's.
  bool overlaps_host(const IpEndpoint& local, bool dual_stack, bool stream) const;

  // `handle` is an O_PATH descriptor of the socket's file.
  void add_path(Fd handle);
  bool has_path(const FileStatus& status) const;

  void add_abstract(int socket, int type, const std::string& name);
  bool has_abstract(int type, const std::string& name) const;

  // Without pidfd_getfd the supervisor makes each socket, and keeps a copy until it connects or listens.
  void keep_copy(Fd socket);
  Fd find_copy(ino_t inode) const;
  void drop_copy(int socket);
  // Closes the copies of sockets that the sandbox has closed, which may be holding a port.
  void drop_abandoned_copies(pid_t keeper);

 private:
  bool has_ip(std::uint64_t inode) const;

  mutable std::mutex mutex_;
  std::unordered_set<std::uint64_t> ip_inodes_;
  // The handle keeps the inode's number from going to another file.
  std::map<std::pair<dev_t, ino_t>, Fd> paths_;
  std::size_t paths_to_prune_at_ = 64;
  // epoll forgets a socket when its last descriptor closes, which makes it a weak reference.
  Fd abstract_watch_;
  std::map<std::pair<int, std::string>, ino_t> abstract_;
  std::deque<std::pair<ino_t, Fd>> copies_;
};

}  // namespace cordon
