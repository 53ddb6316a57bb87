#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "policy/rules/host.h"
#include "proxy/io/loop.h"

namespace cordon::proxy {

struct Resolution {
  std::vector<IpAddress> addresses;  // IPv6 and IPv4 by turns
  std::string failure;               // set if there are none
};

// The system's resolver, on threads that nobody waits for: a slow DNS server delays neither other clients nor exit.
class Resolver {
 public:
  explicit Resolver(Loop& loop);
  ~Resolver();

  Task<Resolution> resolve(Host host);

 private:
  struct Workers;
  struct Cached {
    Resolution resolution;
    Clock::time_point time;
  };

  Loop& loop_;
  std::shared_ptr<Workers> workers_;
  std::map<std::string, Cached> cache_;
};

}  // namespace cordon::proxy
