#include "supervisor/traps/own_sockets.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cstring>

#include <fmt/format.h>

#include "base/process_table.h"
#include "policy/rules/sockets.h"

namespace cordon {
namespace {

constexpr std::size_t kMostCopies = 512;
constexpr std::size_t kLargestTable = std::size_t{64} << 20;

using BoundSockets = std::vector<BoundSocket>;

IpAddress address_from_words(int family, const std::uint32_t* words) {
  if (family == AF_INET) return IpAddress::v4(ntohl(words[0]));
  IpAddress address;
  std::memcpy(address.bytes.data(), words, address.bytes.size());
  return address;
}

BoundSocket parse_diagnosis(int family, std::string_view payload) {
  inet_diag_msg entry{};
  std::memcpy(&entry, payload.data(), std::min(sizeof entry, payload.size()));
  BoundSocket socket{{address_from_words(family, entry.id.idiag_src), ntohs(entry.id.idiag_sport)},
                     family == AF_INET6,
                     entry.idiag_inode};
  nlattr attribute{};
  for (std::size_t at = sizeof entry; at + sizeof attribute < payload.size();
       at += std::max((attribute.nla_len + 3U) & ~3U, 4U)) {
    std::memcpy(&attribute, payload.data() + at, sizeof attribute);
    if (attribute.nla_type == INET_DIAG_SKV6ONLY) socket.dual_stack = payload[at + sizeof attribute] == 0;
  }
  return socket;
}

bool ask_kernel(int family, bool stream, std::uint16_t port, BoundSockets& found) {
  const Fd netlink(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{{.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
            {.sdiag_family = static_cast<std::uint8_t>(family),
             .sdiag_protocol = static_cast<std::uint8_t>(stream ? IPPROTO_TCP : IPPROTO_UDP),
             .idiag_states = stream ? 1U << TCP_LISTEN : ~0U,
             .id = {.idiag_sport = htons(port)}}};
  if (::send(netlink.get(), &request, sizeof request, 0) < 0) return false;
  std::array<char, 32768> buffer;
  for (ssize_t got = 0; (got = ::recv(netlink.get(), buffer.data(), buffer.size(), 0)) > 0;) {
    nlmsghdr header{};
    for (std::string_view rest(buffer.data(), static_cast<std::size_t>(got)); rest.size() >= sizeof header;) {
      std::memcpy(&header, rest.data(), sizeof header);
      if (header.nlmsg_type == NLMSG_ERROR || header.nlmsg_len < sizeof header) return false;
      const std::string_view payload = rest.substr(sizeof header, header.nlmsg_len - sizeof header);
      if (header.nlmsg_type == NLMSG_DONE) return payload.find_first_not_of('\0') == std::string_view::npos;
      found.push_back(parse_diagnosis(family, payload));
      rest.remove_prefix(std::min<std::size_t>(rest.size(), (header.nlmsg_len + 3U) & ~3U));
    }
  }
  return false;
}

// Slower, for kernels without the diag modules.
void read_proc_table(int family, bool stream, BoundSockets& found) {
  const std::string file = std::string("/proc/net/") + (stream ? "tcp" : "udp") + (family == AF_INET6 ? "6" : "");
  for (const std::string& line : split(try_read_file(file, kLargestTable).value_or(""), '\n')) {
    const Strings fields = split(line, ' ');
    const Strings local = fields.size() > 9 ? split(fields[1], ':') : Strings{};
    if (local.size() != 2 || (stream && fields[3] != "0A")) continue;
    std::array<std::uint32_t, 4> words{};
    for (std::size_t i = 0; i < words.size() && i * 8 < local[0].size(); ++i) {
      words[i] = static_cast<std::uint32_t>(parse_unsigned(local[0].substr(i * 8, 8), 16).value_or(0));
    }
    const auto port = static_cast<std::uint16_t>(parse_unsigned(local[1], 16).value_or(0));
    found.push_back(
        {{address_from_words(family, words.data()), port}, family == AF_INET6, parse_unsigned(fields[9]).value_or(0)});
  }
}

// It may hold those of other ports too.
BoundSockets bound_to(std::uint16_t port, bool stream) {
  BoundSockets bound;
  for (const int family : {AF_INET, AF_INET6}) {
    if (!ask_kernel(family, stream, port, bound)) read_proc_table(family, stream, bound);
  }
  return bound;
}

ino_t inode_of(int fd) {
  return status_of(fd).value_or(FileStatus{}).st_ino;
}

}  // namespace

void OwnSockets::add_ip(int socket) {
  const std::lock_guard lock(mutex_);
  ip_inodes_.insert(inode_of(socket));
}

bool OwnSockets::has_ip(std::uint64_t inode) const {
  const std::lock_guard lock(mutex_);
  return ip_inodes_.contains(inode);
}

bool OwnSockets::overlaps_host(const IpEndpoint& local, bool dual_stack, bool stream) const {
  const BoundSocket ours{local, dual_stack};
  return std::ranges::any_of(bound_to(local.port, stream), [&](const BoundSocket& other) {
    return (other.receives(local) || ours.receives(other.local)) && !has_ip(other.inode);
  });
}

OwnSockets::Owner OwnSockets::owner_of(const IpEndpoint& destination, bool stream) const {
  Owner owner = Owner::nobody;
  for (const BoundSocket& socket : bound_to(destination.port, stream)) {
    if (!socket.receives(destination)) continue;
    // With SO_REUSEPORT both may share a port, and either could be chosen.
    if (!has_ip(socket.inode)) return Owner::host;
    owner = Owner::sandbox;
  }
  return owner;
}

void OwnSockets::add_path(Fd handle) {
  const auto status = status_of(handle.get());
  if (!status || !S_ISSOCK(status->st_mode)) return;
  const std::lock_guard lock(mutex_);
  paths_[{status->st_dev, status->st_ino}] = std::move(handle);
  if (paths_.size() < paths_to_prune_at_) return;
  std::erase_if(paths_,
                [](const auto& entry) { return status_of(entry.second.get()).value_or(FileStatus{}).st_nlink == 0; });
  paths_to_prune_at_ = 2 * paths_.size() + 64;
}

bool OwnSockets::has_path(const FileStatus& status) const {
  const std::lock_guard lock(mutex_);
  return paths_.contains({status.st_dev, status.st_ino});
}

void OwnSockets::add_abstract(int socket, int type, const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (!abstract_watch_) abstract_watch_.reset(::epoll_create1(EPOLL_CLOEXEC));
  epoll_event nothing{};
  if (::epoll_ctl(abstract_watch_.get(), EPOLL_CTL_ADD, socket, &nothing) == 0)
    abstract_[{type, name}] = inode_of(socket);
}

bool OwnSockets::has_abstract(int type, const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = abstract_.find({type, name});
  if (found == abstract_.end()) return false;
  const auto watched = try_read_file("/proc/self/fdinfo/" + std::to_string(abstract_watch_.get()), kLargestTable);
  return watched && contains(*watched, fmt::format(" ino:{:x} ", found->second));
}

void OwnSockets::keep_copy(Fd socket) {
  const std::lock_guard lock(mutex_);
  if (copies_.size() == kMostCopies) copies_.pop_front();
  const ino_t inode = inode_of(socket.get());
  copies_.emplace_back(inode, std::move(socket));
}

Fd OwnSockets::find_copy(ino_t inode) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(copies_, inode, [](const auto& entry) { return entry.first; });
  return found == copies_.end() ? Fd() : duplicate(found->second.get());
}

void OwnSockets::drop_copy(int socket) {
  const std::lock_guard lock(mutex_);
  if (copies_.empty()) return;
  std::erase_if(copies_, [inode = inode_of(socket)](const auto& entry) { return entry.first == inode; });
}

void OwnSockets::drop_abandoned_copies(pid_t keeper) {
  // Those that are made during the search are left alone.
  std::unordered_set<std::string> abandoned;
  const auto link_to = [](const auto& entry) { return fmt::format("socket:[{}]", entry.first); };
  {
    const std::lock_guard lock(mutex_);
    for (const auto& entry : copies_) abandoned.insert(link_to(entry));
  }
  if (abandoned.empty()) return;
  for (const ProcessFacts& process : all_processes()) {
    if (!descends_from(process.pid, keeper)) continue;
    const std::string directory = fmt::format("/proc/{}/fd/", process.pid);
    for (const std::string& name : list_directory(directory)) abandoned.erase(read_link(directory + name).value_or(""));
  }
  const std::lock_guard lock(mutex_);
  std::erase_if(copies_, [&](const auto& entry) { return abandoned.contains(link_to(entry)); });
}

}  // namespace cordon
