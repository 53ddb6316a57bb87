// The entries of procfs, where what may be opened depends on who opens it.
#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>

#include "base/path.h"
#include "base/process_table.h"
#include "supervisor/traps/files/open.h"

namespace cordon {
namespace {

constexpr std::array kOwnProcSettings{"comm", "oom_score_adj", "oom_adj", "coredump_filter"};
// What anyone may read of another process; the rest is guarded by a ptrace check that the supervisor might pass.
constexpr std::array kPublicProcEntries{"stat", "statm", "status", "cmdline", "comm", "cgroup", "task", "limits"};

std::optional<pid_t> proc_owner(const std::string& path) {
  const Strings names = is_within(path, "/proc") ? split(path, '/') : Strings{};
  const auto pid = names.size() > 1 ? parse_unsigned(names[1]) : std::nullopt;
  return pid ? std::optional(static_cast<pid_t>(*pid)) : std::nullopt;
}

bool is_named(const auto& names, const Resolved& target) {
  return std::ranges::count(names, base_name(target.path)) > 0;
}

}  // namespace

// The supervisor can open its own entries, and the keeper's, where the sandbox could not.
bool is_safe_to_open_for_caller(const TrapContext& context, const Resolved& target) {
  if (!target.status || major(target.status->st_dev) != 0) return true;
  if (!is_within(target.path, "/proc")) {
    struct statfs filesystem{};
    return ::fstatfs(target.open_handle().get(), &filesystem) == 0 && filesystem.f_type != PROC_SUPER_MAGIC;
  }
  const auto owner = proc_owner(target.path);
  return !owner || parent_path(target.path) == "/proc" || is_named(kPublicProcEntries, target) ||
         (target.is(S_IFDIR) && parse_unsigned(base_name(target.path))) || descends_from(*owner, context.keeper);
}

bool may_write_proc_entry(const TrapContext& context, Caller& caller, const Resolved& target) {
  const auto owner = proc_owner(target.path);
  if (!owner || decide_file(context.files(), target.path, Access::write).restriction != nullptr) return false;
  if (is_named(kOwnProcSettings, target)) return *owner == caller.process();
  // A debugger sets its breakpoints there. Even under Yama it may trace itself and its descendants.
  return base_name(target.path) == "mem" && (*owner == caller.process() || descends_from(*owner, caller.process()));
}

}  // namespace cordon
