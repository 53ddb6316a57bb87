#pragma once

#include <cstdint>
#include <map>
#include <mutex>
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

// What a run was refused and what it changed, for the footer and for `cordon learn`.
struct RunFindings {
  std::vector<CountedDenial> denials;  // distinct ones, in order of first appearance
  std::uint64_t denials_not_kept = 0;
  std::vector<CountedDenial> failures;  // allowed hosts that could not be reached
  Strings risky_changes;                // changed files that the host may run or trust
};

// Passes a run's events to the record, and keeps a bounded summary. Thread-safe.
class RunLog : public EventSink {
 public:
  static constexpr std::size_t kMostDenials = 2000;
  static constexpr std::size_t kMostFailures = 100;
  static constexpr std::size_t kMostRiskyChanges = 100;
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

 private:
  EventSink* record_;
  mutable std::mutex mutex_;
  RunFindings findings_;
  std::map<std::string, std::size_t> denial_index_;
  SeenSet changed_paths_{kMostRememberedPaths};  // forgetting costs only a second entry for a path
};

}  // namespace cordon
