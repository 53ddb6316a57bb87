#include "supervisor/limits.h"

#include <sys/resource.h>
#include <sys/xattr.h>

#include <algorithm>

#include <fmt/format.h>

#include "base/file.h"
#include "base/path.h"

namespace cordon {
namespace {

constexpr std::size_t kLargestControlFile = std::size_t{4} << 20;

std::string read_control(const std::string& path) {
  return std::string(trim(try_read_file(path, kLargestControlFile).value_or("")));
}

bool write_control(const std::string& path, const std::string& value) {
  const Fd file = open_path(path, O_WRONLY);
  return file && write_all(file.get(), value);
}

// The number after `key` in a file of lines like "oom_kill 1".
std::uint64_t counter(const std::string& path, const std::string& key) {
  for (const std::string& line : split(read_control(path), '\n')) {
    if (line.starts_with(key)) return parse_unsigned(trim(std::string_view(line).substr(key.size()))).value_or(0);
  }
  return 0;
}

bool is_unit(std::string_view name) {
  return name.ends_with(".scope") || name.ends_with(".service") || name.ends_with(".slice");
}

// A version that marks gives the manager's own cgroup the mark, and each unit its invocation's id.
bool systemd_marks(const std::string& directory) {
  for (std::string path = directory; exists(path + "/cgroup.type"); path = parent_path(path)) {
    for (const char* mark : {"user.delegate", "user.invocation_id", "trusted.invocation_id"}) {
      if (::getxattr(path.c_str(), mark, nullptr, 0) > 0) return true;
    }
  }
  return false;
}

// systemd marks what it delegates. All of a user's own units are writable to that user, and root can write any.
bool is_delegated(const std::string& directory) {
  const std::string_view name = base_name(directory);
  if (name.starts_with("user@") && name.ends_with(".service")) return false;  // to the user's manager, not to us
  for (const char* mark : {"user.delegate", "trusted.delegate"}) {
    if (char value = 0; ::getxattr(directory.c_str(), mark, &value, 1) == 1 && value == '1') return true;
  }
  if (!is_unit(name)) return exists(directory + "/cgroup.type") || !exists("/run/systemd/system");
  // Before systemd 251 there is no mark. The system's manager then hands a unit over by its owner, and a user's own
  // manager leaves no trace: there, a unit that holds cordon alone is taken to have been made for it.
  const auto above = status_of(std::string(parent_path(directory)));
  const auto own = status_of(directory);
  return !name.ends_with(".slice") && above && own && (above->st_uid != own->st_uid || !systemd_marks(directory));
}

bool has_limits(const std::string& directory) {
  return std::ranges::any_of(list_directory(directory), [&](const std::string& name) {
    if (!name.ends_with(".max") && !name.ends_with(".high") && name != "cpuset.cpus" && name != "cpuset.mems")
      return false;
    const std::string value = read_control(join_path(directory, name));
    return !value.empty() && !value.starts_with("max");
  });
}

CgroupFacts facts_of(const std::string& directory, pid_t helper) {
  const auto is_other = [helper](const std::string& pid) {
    return pid != std::to_string(::getpid()) && (helper == 0 || pid != std::to_string(helper));
  };
  const bool is_root = !exists(directory + "/cgroup.type");
  return {
      .directory = directory,
      .writable = ::access(directory.c_str(), W_OK) == 0 && ::access((directory + "/cgroup.procs").c_str(), W_OK) == 0,
      .delegated = is_delegated(directory),
      .has_others = !is_root && std::ranges::any_of(split(read_control(directory + "/cgroup.procs"), '\n'), is_other),
      .is_root = is_root,
      .has_limits = has_limits(directory),
      .available = split(read_control(directory + "/cgroup.controllers"), ' '),
      .enabled = split(read_control(directory + "/cgroup.subtree_control"), ' ')};
}

Strings missing_controllers(const Limits& limits, const Strings& present) {
  Strings missing;
  if (limits.memory_bytes) missing.emplace_back("memory");
  if (limits.processes) missing.emplace_back("pids");
  std::erase_if(missing, [&](const std::string& name) { return std::ranges::count(present, name) > 0; });
  return missing;
}

// RLIMIT_NPROC counts every thread of the user's, in the run or not.
std::uint64_t threads_of_user() {
  std::uint64_t threads = 0;
  for (const std::string& name : list_directory("/proc")) {
    const auto status = parse_unsigned(name) ? status_of("/proc/" + name) : std::nullopt;
    if (status && status->st_uid == ::getuid()) threads += counter("/proc/" + name + "/status", "Threads:");
  }
  return threads;
}

ResourceLimit lowered(int resource, std::uint64_t value) {
  rlimit now{};
  ::getrlimit(static_cast<__rlimit_resource_t>(resource), &now);
  return {resource, {std::min<rlim_t>(value, now.rlim_cur), std::min<rlim_t>(value, now.rlim_max)}};
}

}  // namespace

Strings cgroup_directories(std::string_view cgroup_file, std::string_view mountinfo) {
  std::string own;
  for (const std::string& line : split(cgroup_file, '\n')) {
    if (line.starts_with("0::/")) own = line.substr(3);
  }
  for (const std::string& line : split(mountinfo, '\n')) {
    const Strings fields = split(line, ' ');
    if (fields.size() < 5 || !contains(line, " - cgroup2 ") || own != lexical_path(own)) continue;
    const std::string& root = fields[3];
    if (own.empty() || !is_within(own, root)) continue;
    Strings directories{fields[4]};
    for (const std::string& name : split(own.substr(root.size()), '/'))
      directories.insert(directories.begin(), join_path(directories.front(), name));
    return directories;
  }
  return {};
}

std::optional<CgroupPlan> plan_cgroup(const std::vector<CgroupFacts>& ancestry, const Limits& limits) {
  for (const CgroupFacts& cgroup : ancestry) {
    if (!cgroup.writable || !cgroup.delegated) break;
    const bool is_own = &cgroup == &ancestry.front();
    const Strings enable = missing_controllers(limits, cgroup.enabled);
    // Only cordon's own cgroup is rearranged. Those above it are used as their manager has set them up.
    const bool can_enable = is_own && !cgroup.has_others && missing_controllers(limits, cgroup.available).empty();
    const bool holds_us = is_own && !cgroup.is_root;
    if (can_enable || (enable.empty() && !holds_us)) return CgroupPlan{cgroup.directory, holds_us, enable};
    if (cgroup.has_limits || is_unit(base_name(cgroup.directory))) break;
  }
  return std::nullopt;
}

ResourceLimiter::ResourceLimiter(const Limits& limits, bool waived, const std::string& run_id, pid_t helper,
                                 const Writable& writable)
    : limits_(limits) {
  std::vector<CgroupFacts> ancestry;
  for (const std::string& directory :
       cgroup_directories(read_control("/proc/self/cgroup"), read_control("/proc/self/mountinfo"))) {
    ancestry.push_back(facts_of(directory, helper));
  }
  const std::optional<CgroupPlan> plan = plan_cgroup(ancestry, limits);
  std::string cause = "no cgroup v2 with the " + join(missing_controllers(limits, {}), " and ") +
                      " controller is delegated to this user";
  if (plan && writable(plan->parent + "/cgroup.procs")) {
    cause = "the command could leave its cgroup, since it may write " + plan->parent;
  } else if (plan) {
    if (make_cgroup(*plan, run_id, helper)) return;
    cause = "cannot set up a cgroup in " + plan->parent + ": " + errno_text(errno);
    if (!cgroup_.empty()) ::rmdir(std::exchange(cgroup_, "").c_str());
  }
  if (waived) return;
  throw Error(
      "limits-unavailable", "cannot limit the whole run: " + cause,
      fmt::format("start it with `systemd-run {}--scope -p Delegate=yes cordon run ...`; or accept limits on each "
                  "process with --waive limits",
                  ::getuid() == 0 ? "" : "--user "));
}

ResourceLimiter::~ResourceLimiter() {
  if (!cgroup_.empty()) ::rmdir(cgroup_.c_str());
}

bool ResourceLimiter::make_cgroup(const CgroupPlan& plan, const std::string& run_id, pid_t helper) {
  if (plan.move_aside) {
    const std::string leaf = plan.parent + "/supervisor";
    if ((::mkdir(leaf.c_str(), 0755) != 0 && errno != EEXIST) || !write_control(leaf + "/cgroup.procs", "0"))
      return false;
    if (helper != 0) write_control(leaf + "/cgroup.procs", std::to_string(helper));
  }
  for (const std::string& controller : plan.enable) {
    if (!write_control(plan.parent + "/cgroup.subtree_control", "+" + controller)) return false;
  }
  const std::string directory = plan.parent + "/cordon-" + run_id;
  if (::mkdir(directory.c_str(), 0755) != 0) return false;
  cgroup_ = directory;
  const auto set = [&](const char* file, std::uint64_t value) {
    return write_control(join_path(cgroup_, file), std::to_string(value));
  };
  if (limits_.processes && !set("pids.max", *limits_.processes)) return false;
  if (limits_.memory_bytes && !set("memory.max", *limits_.memory_bytes)) return false;
  // Swap would be a way round the limit, and a run with one process missing is of no use.
  if (limits_.memory_bytes && ((!set("memory.swap.max", 0) && errno != ENOENT) || !set("memory.oom.group", 1)))
    return false;
  procs_ = open_path(cgroup_ + "/cgroup.procs", O_WRONLY);
  return static_cast<bool>(procs_);
}

void ResourceLimiter::apply(ProcessState& process) const {
  process.cgroup_procs = procs_.get();
  if (procs_) return;
  // Not RLIMIT_AS, since JavaScript and Go runtimes reserve far more addresses than they use.
  if (limits_.memory_bytes) process.limits.push_back(lowered(RLIMIT_DATA, *limits_.memory_bytes));
  // The keeper and the supervisor's threads are still to come.
  constexpr std::uint64_t kOwnThreads = 4;
  if (limits_.processes)
    process.limits.push_back(lowered(RLIMIT_NPROC, threads_of_user() + kOwnThreads + *limits_.processes));
}

const char* limit_name(Limit limit) {
  return limit == Limit::time ? "timeout" : limit == Limit::memory ? "memory" : "max-processes";
}

std::vector<Limit> ResourceLimiter::reached() const {
  std::vector<Limit> found;
  if (cgroup_.empty()) return found;
  if (limits_.memory_bytes && counter(cgroup_ + "/memory.events", "oom ") > 0) found.push_back(Limit::memory);
  if (limits_.processes && counter(cgroup_ + "/pids.events", "max ") > 0) found.push_back(Limit::processes);
  return found;
}

void raise_descriptor_limit() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace cordon
