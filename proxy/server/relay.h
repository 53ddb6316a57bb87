#pragma once

#include <vector>

#include "base/channel.h"
#include "proxy/credentials/secret.h"
#include "proxy/io/stream.h"

namespace cordon::proxy {

// The pipes that splice needs. A tunnel borrows one only while bytes are in it, so a few serve thousands.
struct PipePool {
  std::vector<Pipe> spare;
  std::size_t lent = 0;
};

// Passes on one direction, inbox first, and then its end. False if `from` broke rather than ended.
Task<bool> pump(Stream& from, Stream& to, PipePool& pipes, Scrubber* scrubber = nullptr);

// Runs both directions until both have ended, or one has broken.
Task<> relay(Task<bool>& outward, Task<bool>& inward);

}  // namespace cordon::proxy
