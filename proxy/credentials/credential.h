#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/phantom.h"
#include "proxy/credentials/key.h"
#include "proxy/credentials/logins.h"
#include "proxy/credentials/shielded_login.h"
#include "proxy/tls/tls.h"

namespace cordon::proxy {

// A token bucket. Used on the loop's thread only.
class RateLimiter {
 public:
  explicit RateLimiter(const RateLimit& limit) : limit_(limit) {}

  // How long a request must wait for its turn. Empty if that is too long, and then it takes none.
  std::optional<Clock::duration> take_turn(Clock::time_point now);

 private:
  RateLimit limit_;
  std::optional<Clock::time_point> full_at_;
};

// One route of one client, ready for use.
struct Credential {
  std::string phantom;
  std::shared_ptr<Key> key;              // null for a route without one, and for a login
  std::shared_ptr<ShieldedLogin> login;  // which has phantoms of its own
  std::shared_ptr<TrustStore> trust;
  std::shared_ptr<RateLimiter> limiter;

  // The one among `ids` that is this credential's, or empty.
  std::string own_among(const Strings& ids) const;
};

}  // namespace cordon::proxy
