#include "child/filter_store.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace cordon {

#ifndef CORDON_PREBUILT_FILTERS
std::span<const PrebuiltFilter> prebuilt_filters() {
  return {};
}

std::span<const sock_filter> prebuilt_instructions() {
  return {};
}
#endif

std::span<const sock_filter> filter_for(const TrapPlan& plan) {
  const auto prebuilt = std::ranges::find(prebuilt_filters(), plan, &PrebuiltFilter::plan);
  if (prebuilt != prebuilt_filters().end()) return prebuilt_instructions().subspan(prebuilt->first, prebuilt->length);
  static std::mutex mutex;
  static std::map<TrapPlan, Filter> compiled;
  const std::lock_guard lock(mutex);
  const auto known = compiled.find(plan);
  return (known != compiled.end() ? known : compiled.emplace(plan, compile_filter(plan)).first)->second;
}

}  // namespace cordon
