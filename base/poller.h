#pragma once

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <functional>
#include <optional>
#include <vector>

namespace cordon {

using SteadyClock = std::chrono::steady_clock;
using Moment = SteadyClock::time_point;

// One turn of the supervisor's main loop. An earlier handler may have closed what a later one was waiting for.
class Poller {
 public:
  void on_readable(int fd, std::function<void()> handler) { add(fd, POLLIN, std::move(handler)); }
  void on_writable(int fd, std::function<void()> handler) { add(fd, POLLOUT, std::move(handler)); }
  void on_hang_up(int fd, std::function<void()> handler) { add(fd, 0, std::move(handler)); }
  void wake_at(Moment moment) { wake_ = std::min(wake_.value_or(moment), moment); }

  void wait() {
    const auto left = wake_ ? std::chrono::ceil<std::chrono::milliseconds>(*wake_ - SteadyClock::now()).count() : 0;
    const int patience = wake_ ? static_cast<int>(std::clamp<std::int64_t>(left, 0, INT_MAX)) : -1;
    if (::poll(sources_.data(), sources_.size(), patience) <= 0) return;
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      if (sources_[i].revents != 0) handlers_[i]();
    }
  }

 private:
  void add(int fd, short events, std::function<void()> handler) {
    sources_.push_back({fd, events, 0});
    handlers_.push_back(std::move(handler));
  }

  std::vector<pollfd> sources_;
  std::vector<std::function<void()>> handlers_;
  std::optional<Moment> wake_;
};

}  // namespace cordon
