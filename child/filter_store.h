#pragma once

#include <span>

#include "child/filter.h"

namespace cordon {

// Compiling takes an eighth of a short run, so the usual filters are compiled when cordon is built.
struct PrebuiltFilter {
  TrapPlan plan;
  std::size_t first;  // in prebuilt_instructions()
  std::size_t length;
};
std::span<const PrebuiltFilter> prebuilt_filters();
std::span<const sock_filter> prebuilt_instructions();

// Any other is compiled once. Thread-safe. Throws Error.
std::span<const sock_filter> filter_for(const TrapPlan& plan);

}  // namespace cordon
