#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "audit/store.h"

namespace cordon {

// All text here is bytes from the record, unverified and unescaped.

// One event, in words.
struct EventView {
  std::int64_t seq = 0;
  std::string time;
  std::string type;
  std::string text;
  bool refused = false;
};

EventView view_event(std::string_view line);

// Counts by name, in bounded memory.
struct Tally {
  struct Row {
    std::uint64_t count = 0;
    std::uint64_t refused = 0;
    std::string note;
    std::string kind;      // of a refusal: its rule and origin
    bool routine = false;  // a probe that programs do without
  };
  static constexpr std::size_t kMostRows = 10000;
  static constexpr std::size_t kRoomOfEachKind = 20;  // beyond that, so that a flood of one kind hides no other

  std::map<std::string, Row> rows;
  std::uint64_t total = 0;
  std::uint64_t unlisted = 0;  // counted past the last row

  std::map<std::string, std::size_t> kind_sizes;

  void add(const std::string& name, std::uint64_t count, bool refused, const std::string& note = "",
           const std::string& kind = "", bool routine = false);
};

struct RunSummary {
  std::string id;
  std::string label;
  std::string state;  // finished, running or interrupted
  std::string started;
  std::string last_event_time;
  Strings argv;
  std::string executable;
  std::string executable_sha256;
  std::string cwd;
  std::string workspace;
  std::string policy_json = "null";
  std::string profile;
  std::string mode;
  std::string tier;
  bool confined = true;
  std::int64_t landlock_abi = 0;
  Strings guarantees;
  Strings waived;
  std::optional<int> exit_status;
  std::optional<std::int64_t> duration_ms;
  std::uint64_t event_count = 0;
  Tally changes;
  Tally hosts;
  Tally tools;
  Tally denials;
  Tally git;     // signatures, fetches and pushes that the supervisor made, in words
  Tally others;  // grants, approvals, limits and opened URLs, in words
};

// These throw Error if the log cannot be read.
void for_each_event(const AuditStore& store, const std::string& id, const std::function<void(std::string_view)>& visit);
RunSummary summarise_run(const AuditStore& store, const std::string& id);

// Only what the first event holds.
RunSummary peek_run(const AuditStore& store, const std::string& id);

// Whether the run changed, or was refused, anything at or under `path`.
bool run_touches(const AuditStore& store, const std::string& id, const std::string& path);

// The latest run with this --session-id or --name, unless that is some run's id.
std::optional<std::string> find_labelled_run(const AuditStore& store, const std::string& label);

// As choose_run, and `wanted` may also be a label.
std::string find_run(const AuditStore& store, const std::optional<std::string>& wanted);

}  // namespace cordon
