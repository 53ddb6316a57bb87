#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "audit/verify/verify.h"

namespace cordon {

inline constexpr std::size_t kLargestReceived = std::size_t{1} << 30;

// Checks each run in what a collector received: OTLP JSON requests one after another, as its file exporter writes
// them. Their order, repeats and other programs' logs make no difference. `visit` sees each run, and a file of its
// events. Throws Error if `text` is not that, or holds no run.
Verification verify_received(const std::string& text, KeyRing keys,
                             const std::function<void(const RunCheck&, int events)>& visit);

}  // namespace cordon
