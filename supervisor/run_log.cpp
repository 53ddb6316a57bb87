#include "supervisor/run_log.h"

#include <algorithm>
#include <utility>

#include "base/file.h"
#include "base/path.h"
#include "policy/rules/gravity.h"

namespace cordon {
namespace {

// The target without any path.
std::string_view server_of(const Denial& denial) {
  const std::size_t scheme = denial.target.find("://");
  return std::string_view(denial.target)
      .substr(0, denial.target.find('/', scheme == std::string::npos ? 0 : scheme + 3));
}

std::string kind_of(const Denial& denial) {
  return rule_name(denial.verdict.rule) + ' ' + denial.verdict.origin.text();
}

bool has_ancestor_in(const std::set<std::string, std::less<>>& directories, std::string_view path) {
  while (path.size() > 1) {
    path = parent_path(path);
    if (directories.contains(path)) return true;
  }
  return false;
}

Strings ignore_patterns(const std::string& workspace) {
  constexpr std::size_t kLargestIgnoreFile = 32768;
  Strings patterns;
  for (const char* name : {".git/info/exclude", ".gitignore"}) {
    // The sandbox could lead a symlink to a secret.
    const Fd file(open_without_links(AT_FDCWD, join_path(workspace, name).c_str(), O_RDONLY | O_NONBLOCK));
    const auto status = status_of(file.get());
    if (!status || !S_ISREG(status->st_mode) || status->st_nlink > 1) continue;
    std::string text = read_all(file.get(), kLargestIgnoreFile).value_or("");
    if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
    for (const std::string& line : split(text, '\n')) {
      if (!trim(line).empty() && !line.starts_with('#')) patterns.emplace_back(trim(line));
    }
  }
  return patterns;
}

}  // namespace

void DenialSet::add(const std::string& sandbox, const Denial& denial) {
  const std::string key =
      sandbox + '\0' + denial.operation.name() + '\0' + denial.target + '\0' + denial.verdict.reason;
  auto known = index_.find(key);
  if (known == index_.end()) {
    if (++kind_sizes_[kind_of(denial)] > kRoomOfEachKind && kept.size() >= most_) {
      ++not_kept;
      return;
    }
    known = index_.emplace(key, kept.size()).first;
    kept.push_back({denial, 0, sandbox});
  }
  ++kept[known->second].count;
}

void sort_by_gravity(std::vector<CountedDenial>& denials) {
  sort_by_gravity(denials, [](const CountedDenial& entry) {
    return std::pair(gravity_of(entry.denial.verdict.rule), kind_of(entry.denial));
  });
}

void RunLog::record(const Event& event) {
  if (record_ != nullptr) record_->record(event);
}

void RunLog::refused(const std::string& sandbox, const Denial& denial, pid_t pid) {
  Event event("denial");
  event.text("operation", denial.operation.name())
      .text("target", denial.target)
      .text("rule", rule_name(denial.verdict.rule))
      .text("reason", denial.verdict.reason)
      .text("origin", denial.verdict.origin.text())
      .text("fix", denial.verdict.fix.text())
      .number("pid", pid)
      .text("sandbox", sandbox);
  record(is_routine(denial) ? event.flag("routine", true) : event);
  summarise(sandbox, denial);
}

void RunLog::summarise(const std::string& sandbox, const Denial& denial) {
  if (on_refusal && !is_routine(denial)) on_refusal(sandbox, denial);
  const std::lock_guard lock(mutex_);
  denials_.add(sandbox, denial);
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
    has_changes_ = true;
    const bool may_be_gone = operation == Operation::remove || operation == Operation::rename;
    if (may_be_gone && record_ != nullptr && removed_paths_.size() < kMostRememberedPaths) removed_paths_.insert(path);
    if (!changed_paths_.insert(path)) return;
  }
  if (record_ == nullptr) return;
  Event change("change");
  change.text("operation", operation.name()).text("path", path);
  record_->record(operation == Operation::rename_to_new ? change.flag("new", true) : change);
}

void RunLog::settle_changes(const std::string& workspace) {
  constexpr std::size_t kPathsInEvent = 100;
  const std::lock_guard lock(mutex_);
  if (record_ == nullptr || !has_changes_) return;
  // A directory sorts before what it held, and stands for it.
  std::set<std::string, std::less<>> gone;
  Strings batch;
  for (const std::string& path : removed_paths_) {
    if (has_ancestor_in(gone, path) || exists(path)) continue;
    gone.insert(path);
    batch.push_back(path);
    if (batch.size() == kPathsInEvent) record_->record(Event("settled").list("gone", std::exchange(batch, {})));
  }
  record_->record(Event("settled").list("gone", batch).list("ignored", ignore_patterns(workspace)));
}

RunFindings RunLog::findings() const {
  const std::lock_guard lock(mutex_);
  RunFindings all = findings_;
  all.denials = denials_.kept;
  all.denials_not_kept = denials_.not_kept;
  return all;
}

}  // namespace cordon
