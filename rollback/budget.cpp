#include "rollback/budget.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <vector>

#include <fmt/format.h>

#include "audit/encoding.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "rollback/saved_runs.h"

namespace cordon {
namespace {

constexpr std::uint64_t kDefaultBytes = std::uint64_t{5} << 30;
constexpr std::int64_t kDefaultSeconds = std::int64_t{30} * 86400;
constexpr std::size_t kMostNamed = 3;

std::string acceptance(const std::string& state_dir) {
  return rollback_root(state_dir) + "/.limits-accepted";
}

// What removing each run would free once all before it are gone: a shared object counts for the last that has it.
std::vector<std::uint64_t> sizes_of(const std::string& state_dir, const std::vector<RollbackInfo>& runs) {
  std::vector<std::uint64_t> sizes(runs.size());
  std::set<ino_t> counted_already;
  for (std::size_t i = runs.size(); i-- > 0;) {
    const std::string run = join_path(rollback_root(state_dir), runs[i].id);
    for (const std::string& directory : {run, run + "/objects"}) {
      for (const std::string& name : list_directory(directory)) {
        const FileStatus status = link_status_of(join_path(directory, name)).value_or(FileStatus{});
        if (status.st_nlink == 1 || counted_already.insert(status.st_ino).second)
          sizes[i] += static_cast<std::uint64_t>(status.st_blocks) * 512;
      }
    }
  }
  return sizes;
}

// A check reads every saved run. Where there are hundreds, small runs take turns.
bool is_worth_checking(const std::string& state_dir, const std::string& id) {
  constexpr std::uint64_t kSmall = 1 << 20;
  constexpr std::size_t kRunsReadForEach = 100;
  const std::size_t count = list_directory(rollback_root(state_dir)).size();
  return count % (1 + count / kRunsReadForEach) == 0 ||
         RollbackInfo::peek(state_dir, id).bytes.value_or(kSmall) >= kSmall;
}

}  // namespace

void accept_default_limits(const std::string& state_dir) {
  make_directories(rollback_root(state_dir));
  replace_file(acceptance(state_dir), "");
}

Strings runs_over_limits(const std::string& state_dir, const RollbackRules& rules, bool with_defaults,
                         const std::string& spared_id) {
  const std::uint64_t most = rules.max_bytes.value_or(with_defaults ? kDefaultBytes : UINT64_MAX);
  const std::int64_t seconds = rules.max_age_seconds.value_or(with_defaults ? kDefaultSeconds : 0);
  const std::string oldest =
      seconds == 0 ? "" : format_time(std::chrono::system_clock::now() - std::chrono::seconds(seconds));
  std::vector<RollbackInfo> runs;
  std::uint64_t total = 0;
  for (const std::string& id : rollback_ids(state_dir)) {
    const RollbackInfo& run = runs.emplace_back(RollbackInfo::peek(state_dir, id));
    total += run.bytes ? *run.bytes : sizes_of(state_dir, {run}).front();
  }
  // That sum counts what is shared several times.
  const std::vector<std::uint64_t> sizes =
      total > most ? sizes_of(state_dir, runs) : std::vector<std::uint64_t>(runs.size());
  total = 0;
  for (const std::uint64_t size : sizes) total += size;
  Strings ids;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const RollbackInfo& run = runs[i];
    if (run.running || run.id == spared_id || (total <= most && std::max(run.started, run.ended) >= oldest)) continue;
    ids.push_back(run.id);
    total -= sizes[i];
  }
  return ids;
}

Strings keep_within_limits(const std::string& state_dir, const RollbackRules& rules, const std::string& spared_id) {
  try {
    if (!is_worth_checking(state_dir, spared_id)) return {};
    Strings over = runs_over_limits(state_dir, rules, true, spared_id);
    if (over.empty()) return {};
    const Strings due = exists(acceptance(state_dir)) ? over : runs_over_limits(state_dir, rules, false, spared_id);
    remove_saved_runs(state_dir, due);
    Strings words;
    if (!due.empty()) {
      const std::string named = due.size() > kMostNamed ? due.front() + " to " + due.back() : join(due, ", ");
      words.push_back(fmt::format("to stay within the rollback limits, {} can no longer be undone: {}",
                                  counted(due.size(), "old run"), named));
    }
    if (over.size() > due.size()) {
      words.push_back(fmt::format(
          "the default rollback limits (5 GiB, 30 days) would remove {}. To allow that from now on: cordon rollback "
          "cleanup --accept-limits; or set rollback.max_size and rollback.max_age in config.json",
          counted(over.size() - due.size(), "old run")));
    }
    return words;
  } catch (const Error& error) {
    return {std::string("old rollback data was not removed: ") + error.what()};
  } catch (const SystemFailure& failure) {
    return {"old rollback data was not removed: " + errno_text(failure.error)};
  }
}

}  // namespace cordon
