#include "supervisor/traps/path_claims.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/path.h"

namespace cordon {
namespace {

using Entry = PathClaims::Entry;

// After this the server looks whether the caller is still there.
constexpr std::chrono::milliseconds kLongestWait{50};
constexpr std::size_t kRememberedChanges = 256;

// Whether a call that holds `claim` may change what `path` means.
bool disturbs(const Entry& claim, const std::string& path) {
  return claim.kind == Claim::move ? is_within(path, claim.path) : claim.kind != Claim::use && path == claim.path;
}

// One for all the sandboxes of a run, since their trees may overlap.
struct Table {
  std::mutex mutex;
  std::condition_variable released;
  std::vector<const std::vector<Entry>*> calls;  // what each running handler holds
  std::array<Entry, kRememberedChanges> changes;
  std::uint64_t change_count = 0;

  bool is_free(const Entry& wanted, const std::vector<Entry>& own) const {
    const auto conflicts = [&](const Entry& held) {
      return disturbs(held, wanted.path) || disturbs(wanted, held.path);
    };
    return std::ranges::none_of(
        calls, [&](const auto* held) { return held != &own && std::ranges::any_of(*held, conflicts); });
  }

  bool has_changed(const std::string& path, std::uint64_t seen) const {
    if (change_count - seen > kRememberedChanges) return true;
    for (; seen < change_count; ++seen) {
      if (disturbs(changes.at(seen % kRememberedChanges), path)) return true;
    }
    return false;
  }
};

Table& table() {
  static Table one;
  return one;
}

}  // namespace

PathClaims::PathClaims(PathClaims&& other) noexcept {
  other.release();
}

void PathClaims::begin() {
  Table& all = table();
  const std::lock_guard lock(all.mutex);
  if (!changes_seen_) all.calls.push_back(&held_);
  changes_seen_ = all.change_count;
}

void PathClaims::take(const std::string& path, Claim kind) {
  const auto covers = [&](const Entry& held) { return held.path == path && held.kind >= kind; };
  if (!changes_seen_ || std::ranges::any_of(held_, covers)) return;
  Table& all = table();
  Entry wanted{path, kind};
  std::unique_lock lock(all.mutex);
  if (all.is_free(wanted, held_)) {
    held_.push_back(std::move(wanted));
    if (kind != Claim::turn && all.has_changed(path, *changes_seen_)) throw Restart{};
    return;
  }
  // Nothing is held while waiting, so there is no deadlock.
  std::vector<Entry> needed = std::exchange(held_, {});
  needed.push_back(std::move(wanted));
  all.released.notify_all();
  const auto is_free = [&](const Entry& entry) { return all.is_free(entry, held_); };
  if (all.released.wait_for(lock, kLongestWait, [&] { return std::ranges::all_of(needed, is_free); }))
    held_ = std::move(needed);
  throw Restart{};
}

void PathClaims::release() {
  if (!std::exchange(changes_seen_, std::nullopt)) return;
  Table& all = table();
  const std::lock_guard lock(all.mutex);
  std::erase(all.calls, &held_);
  for (Entry& entry : held_) {
    if (entry.kind == Claim::name || entry.kind == Claim::move)
      all.changes[all.change_count++ % kRememberedChanges] = std::move(entry);
  }
  held_.clear();
  all.released.notify_all();
}

}  // namespace cordon
