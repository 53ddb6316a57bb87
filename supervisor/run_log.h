#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "audit/event.h"
#include "audit/write/seen_set.h"
#include "policy/rules/policy.h"

namespace cordon {

struct CountedDenial {
  Denial denial;
  std::uint64_t count = 0;
  std::string sandbox;  // "session", or a tool's name
};

// Distinct refusals, in order of first appearance and in bounded memory. When it is full, each pair of a rule and its
// origin still has some room of its own, so that a flood of one kind hides no other.
class DenialSet {
 public:
  static constexpr std::size_t kRoomOfEachKind = 20;

  explicit DenialSet(std::size_t most) : most_(most) {}
  void add(const std::string& sandbox, const Denial& denial);

  std::vector<CountedDenial> kept;
  std::uint64_t not_kept = 0;

 private:
  std::size_t most_;
  std::map<std::string, std::size_t> index_;
  std::map<std::string, std::size_t> kind_sizes_;
};

// Gravest first, and a few of each kind before the rest of any.
void sort_by_gravity(std::vector<CountedDenial>& denials);

// What a run was refused and what it changed, for the footer and for `cordon learn`.
struct RunFindings {
  std::vector<CountedDenial> denials;  // distinct ones, in order of first appearance
  std::uint64_t denials_not_kept = 0;
  std::vector<CountedDenial> failures;  // allowed hosts that could not be reached
};

// Passes a run's events to the record, and keeps a bounded summary. Thread-safe.
class RunLog : public EventSink {
 public:
  static constexpr std::size_t kMostDenials = 2000;
  static constexpr std::size_t kMostFailures = 100;
  static constexpr std::size_t kMostRememberedPaths = 200000;

  // `record` may be null.
  explicit RunLog(EventSink* record) : record_(record) {}

  void record(const Event& event) override;
  void refused(const std::string& sandbox, const Denial& denial, pid_t pid);
  // For a refusal that has already been recorded.
  void summarise(const std::string& sandbox, const Denial& denial);
  void undelivered(const std::string& sandbox, const Denial& failure);
  void changed(const Operation& operation, const std::string& path);

  RunFindings findings() const;
  // Records which of the removed and renamed paths are gone for good, and what git ignores in `workspace`.
  void settle_changes(const std::string& workspace);

  // Set before the command starts, and called on the thread that refused. A routine refusal is not passed on.
  std::function<bool(const Denial&)> is_routine = [](const Denial&) { return false; };
  std::function<void(const std::string& sandbox, const Denial&)> on_refusal;

 private:
  EventSink* record_;
  mutable std::mutex mutex_;
  RunFindings findings_;
  DenialSet denials_{kMostDenials};
  std::set<std::string> removed_paths_;  // and renamed ones
  bool has_changes_ = false;
  SeenSet changed_paths_{kMostRememberedPaths};  // forgetting costs only a second entry for a path
};

}  // namespace cordon
