#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/subprocess.h"
#include "child/launch.h"

namespace cordon {

inline constexpr int kExitTimedOut = 124;

enum class Limit : std::uint8_t { time, memory, processes };

// As the record and `cordon ps` spell it.
const char* limit_name(Limit limit);

struct Limits {
  std::optional<std::chrono::seconds> time;
  std::optional<std::uint64_t> memory_bytes;
  std::optional<std::uint64_t> processes;  // threads count too

  bool needs_cgroup() const { return memory_bytes || processes; }
};

// The directories of a process's cgroup v2 and of its ancestors, nearest first, from its `cgroup` and `mountinfo`.
Strings cgroup_directories(std::string_view cgroup_file, std::string_view mountinfo);

struct CgroupFacts {
  std::string directory;
  bool writable = false;
  bool delegated = false;   // its manager has given it away, or there is no manager
  bool has_others = false;  // holds processes besides cordon's own, and is not the root
  bool is_root = false;
  bool has_limits = false;
  Strings available;  // cgroup.controllers
  Strings enabled;    // cgroup.subtree_control
};

struct CgroupPlan {
  std::string parent;
  bool move_aside = false;  // cordon must first leave `parent` for a leaf, as the kernel demands
  Strings enable;
};

// `ancestry` is in the order of cgroup_directories. The run stays beneath every cgroup that a manager controls, or that
// has limits of its own. Empty if nothing is delegated.
std::optional<CgroupPlan> plan_cgroup(const std::vector<CgroupFacts>& ancestry, const Limits& limits);

// Holds the processes of one run to --memory and --max-processes.
class ResourceLimiter {
 public:
  // `helper` is another process of cordon's that may share its cgroup, or 0. Throws Error.
  ResourceLimiter(const Limits& limits, bool waived, const std::string& run_id, pid_t helper, const Writable& writable);
  ResourceLimiter(const ResourceLimiter&) = delete;
  ResourceLimiter& operator=(const ResourceLimiter&) = delete;
  ~ResourceLimiter();

  void apply(ProcessState& process) const;
  const std::string& cgroup() const { return cgroup_; }  // empty if per-process limits stand in
  std::vector<Limit> reached() const;

 private:
  bool make_cgroup(const CgroupPlan& plan, const std::string& run_id, pid_t helper);

  Limits limits_;
  std::string cgroup_;
  Fd procs_;
};

// This process's own, since the proxy and the tools need many.
void raise_descriptor_limit();

}  // namespace cordon
