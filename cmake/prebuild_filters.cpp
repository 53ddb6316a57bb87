// prebuild_filters FILE: writes the source of prebuilt_filters() and prebuilt_instructions().
#include <seccomp.h>

#include <fmt/format.h>

#include "base/file.h"
#include "child/filter.h"
#include "child/kernel_abi.h"

namespace {

using namespace cordon;

// Those of a host that has pidfd_getfd, for a run whose network is closed.
std::vector<TrapPlan> usual_plans() {
  std::vector<TrapPlan> all;
  for (int version = kOldestLandlockAbi; version <= abi::kUdp; ++version) {
    for (const auto& [watch, trap_exec] :
         {std::pair{Watch::none, false}, std::pair{Watch::writes, false}, std::pair{Watch::writes, true},
          std::pair{Watch::refusals, true}, std::pair{Watch::all, true}}) {
      all.push_back({.supervised = true, .landlock_abi = version, .watch = watch, .trap_exec = trap_exec});
    }
    // The -dev profiles.
    all.push_back({.supervised = true, .landlock_abi = version, .watch = Watch::writes, .trap_directories = true});
  }
  return all;
}

}  // namespace

int main(int argc, char** argv) {
  constexpr unsigned kLevelWithNotify = 5;
  if (argc != 2 || seccomp_api_set(kLevelWithNotify) != 0) return 1;  // whatever the build machine's kernel has
  std::string instructions;
  std::string filters;
  std::size_t count = 0;
  for (const TrapPlan& plan : usual_plans()) {
    const Filter filter = compile_filter(plan);
    for (const sock_filter& step : filter)
      instructions += fmt::format("{{{},{},{},{}U}},\n", step.code, step.jt, step.jf, step.k);
    filters += fmt::format(
        "{{{{.supervised = true, .landlock_abi = {}, .watch = Watch{{{}}}, "
        ".trap_directories = {}, .trap_exec = {}}}, {}, {}}},\n",
        plan.landlock_abi, static_cast<int>(plan.watch), plan.trap_directories, plan.trap_exec, count, filter.size());
    count += filter.size();
  }
  replace_file(argv[1],
               fmt::format(R"(#include "child/filter_store.h"
namespace cordon {{
constexpr sock_filter kInstructions[]{{
{}}};
constexpr PrebuiltFilter kFilters[]{{
{}}};
std::span<const PrebuiltFilter> prebuilt_filters() {{ return kFilters; }}
std::span<const sock_filter> prebuilt_instructions() {{ return kInstructions; }}
}}
)",
                           instructions, filters),
               0644);
}
