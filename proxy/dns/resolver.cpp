#include "proxy/dns/resolver.h"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>
#include <thread>

#include "proxy/io/socket_address.h"

namespace cordon::proxy {
namespace {

constexpr std::size_t kMostWorkers = 16;
constexpr std::size_t kMostWaitingNames = 4096;
constexpr std::size_t kMostCachedNames = 1024;
constexpr std::size_t kMostAddressesOfFamily = 8;
constexpr auto kCacheLife = std::chrono::seconds(10);

using Answer = std::function<void(Resolution)>;

Resolution look_up(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = ::getaddrinfo(name.c_str(), nullptr, &hints, &first)) return {.failure = ::gai_strerror(error)};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  std::array<std::vector<IpAddress>, 2> families;  // the preferred one first
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    families.at(entry->ai_family == first->ai_family ? 0 : 1)
        .push_back(SocketAddress(entry->ai_addr, entry->ai_addrlen).endpoint().address);
  }
  Resolution result;
  for (std::size_t i = 0; i < kMostAddressesOfFamily; ++i) {
    for (const auto& family : families) {
      if (i < family.size()) result.addresses.push_back(family[i]);
    }
  }
  return result;
}

}  // namespace

struct Resolver::Workers : std::enable_shared_from_this<Workers> {
  std::mutex mutex;
  std::deque<std::string> queue;
  std::map<std::string, std::vector<Answer>> waiting;  // one look-up serves all who ask meanwhile
  std::size_t running = 0;

  void ask(const std::string& name, Answer answer) {
    const std::lock_guard lock(mutex);
    if (queue.size() >= kMostWaitingNames) return answer({.failure = "too many look-ups are waiting"});
    if (running < kMostWorkers && !waiting.contains(name)) {
      std::thread([self = shared_from_this()] { self->work(); }).detach();
      ++running;
    }
    if (!waiting.contains(name)) queue.push_back(name);
    waiting[name].push_back(std::move(answer));
  }

  void work() {
    std::unique_lock lock(mutex);
    while (!queue.empty()) {
      const std::string name = std::move(queue.front());
      queue.pop_front();
      lock.unlock();
      const Resolution resolution = look_up(name);
      lock.lock();
      for (const Answer& answer : waiting[name]) answer(resolution);
      waiting.erase(name);
    }
    --running;
  }
};

Resolver::Resolver(Loop& loop) : loop_(loop), workers_(std::make_shared<Workers>()) {}

Resolver::~Resolver() {
  const std::lock_guard lock(workers_->mutex);
  workers_->queue.clear();
}

Task<Resolution> Resolver::resolve(Host host) {
  Resolution result;
  if (host.address || host.is_local()) {
    result.addresses.push_back(host.address.value_or(IpAddress::v4(INADDR_LOOPBACK)));
    if (!host.address) result.addresses.push_back(IpAddress::parse("::1").value());
    co_return result;
  }
  const auto cached = cache_.find(host.name);
  if (cached != cache_.end() && Clock::now() - cached->second.time < kCacheLife) co_return cached->second.resolution;

  const std::function<void(Answer)> ask = [&](Answer answer) { workers_->ask(host.name, std::move(answer)); };
  result = co_await loop_.answer_of(ask);
  if (cache_.size() >= kMostCachedNames) cache_.clear();
  if (result.failure.empty()) cache_[host.name] = {result, Clock::now()};
  co_return result;
}

}  // namespace cordon::proxy
