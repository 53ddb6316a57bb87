#include "supervisor/run_log.h"

#include <algorithm>

namespace cordon {
namespace {

// The target without any path.
std::string_view server_of(const Denial& denial) {
  const std::size_t scheme = denial.target.find("://");
  return std::string_view(denial.target)
      .substr(0, denial.target.find('/', scheme == std::string::npos ? 0 : scheme + 3));
}

}  // namespace

void RunLog::record(const Event& event) {
  if (record_ != nullptr) record_->record(event);
}

void RunLog::refused(const std::string& sandbox, const Denial& denial, pid_t pid) {
  record(Event("denial")
             .text("operation", denial.operation.name())
             .text("target", denial.target)
             .text("rule", rule_name(denial.verdict.rule))
             .text("reason", denial.verdict.reason)
             .text("origin", denial.verdict.origin.text())
             .text("fix", denial.verdict.fix.text())
             .number("pid", pid)
             .text("sandbox", sandbox));
  summarise(sandbox, denial);
}

void RunLog::summarise(const std::string& sandbox, const Denial& denial) {
  const std::string key =
      sandbox + '\0' + denial.operation.name() + '\0' + denial.target + '\0' + denial.verdict.reason;
  const std::lock_guard lock(mutex_);
  auto known = denial_index_.find(key);
  if (known == denial_index_.end()) {
    if (findings_.denials.size() == kMostDenials) {
      ++findings_.denials_not_kept;
      return;
    }
    known = denial_index_.emplace(key, findings_.denials.size()).first;
    findings_.denials.push_back({denial, 0, sandbox});
  }
  ++findings_.denials[known->second].count;
}

void RunLog::undelivered(const std::string& sandbox, const Denial& failure) {
  const std::lock_guard lock(mutex_);
  std::vector<CountedDenial>& failures = findings_.failures;
  const auto known = std::ranges::find_if(failures, [&](const CountedDenial& entry) {
    return entry.denial.verdict.reason == failure.verdict.reason && server_of(entry.denial) == server_of(failure);
  });
  if (known != failures.end()) {
    ++known->count;
  } else if (failures.size() < kMostFailures) {
    failures.push_back({failure, 1, sandbox});
  }
}

void RunLog::changed(const Operation& operation, const std::string& path) {
  {
    const std::lock_guard lock(mutex_);
    if (!changed_paths_.insert(path)) return;
    // A repository's own config can only have had harmless changes.
    if (operation != Operation::git_config && host_may_run(path) &&
        findings_.risky_changes.size() < kMostRiskyChanges) {
      findings_.risky_changes.push_back(path);
    }
  }
  if (record_ != nullptr) record_->record(Event("change").text("operation", operation.name()).text("path", path));
}

RunFindings RunLog::findings() const {
  const std::lock_guard lock(mutex_);
  return findings_;
}

}  // namespace cordon
