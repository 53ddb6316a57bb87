#include "proxy/credentials/credential.h"

#include <algorithm>

namespace cordon::proxy {

std::optional<Clock::duration> RateLimiter::take_turn(Clock::time_point now) {
  const Clock::duration interval = Clock::duration(std::chrono::minutes(1)) / limit_.per_minute;
  const Clock::time_point full = std::max(full_at_.value_or(now), now) + interval;
  const Clock::duration wait = std::max(full - now - interval * limit_.burst, Clock::duration::zero());
  if (wait > limit_.longest_wait) return std::nullopt;
  full_at_ = full;
  return wait;
}

std::string Credential::own_among(const Strings& ids) const {
  const auto found = std::ranges::find_if(ids, [&](const std::string& id) {
    return login ? login->issued(id) : same_in_constant_time(phantom_id(phantom), id);
  });
  return found == ids.end() ? "" : *found;
}

}  // namespace cordon::proxy
