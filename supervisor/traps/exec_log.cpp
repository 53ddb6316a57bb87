#include "supervisor/traps/exec_log.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "base/file.h"
#include "base/path.h"
#include "supervisor/traps/call.h"

namespace cordon {
namespace {

constexpr std::size_t kMostProcesses = 20000;
constexpr std::size_t kMostBudgets = 4096;
constexpr int kDeepestWalk = 32;
constexpr std::array kShells{"sh", "bash", "dash", "zsh", "fish", "ksh", "ash"};

struct Lineage {
  pid_t parent = 0;
  std::uint64_t started = 0;
};

Lineage lineage_of(pid_t pid) {
  constexpr std::size_t kParentField = 1;
  constexpr std::size_t kStartField = 19;
  const std::string stat = try_read_file("/proc/" + std::to_string(pid) + "/stat", 4096).value_or("");
  const Strings fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
  if (fields.size() <= kStartField) return {};
  return {static_cast<pid_t>(parse_unsigned(fields[kParentField]).value_or(0)),
          parse_unsigned(fields[kStartField]).value_or(0)};
}

// At most `longest` bytes. No read crosses a page, since the next may not be mapped.
std::string read_text(const Call& call, std::uint64_t address, std::size_t longest) {
  constexpr std::size_t kPiece = 1024;
  std::string text;
  while (text.size() < longest) {
    const std::uint64_t at = address + text.size();
    const std::string piece = call.bytes(at, kPiece - at % kPiece);
    const std::size_t end = piece.find('\0');
    text.append(piece, 0, end);
    if (end != std::string::npos) break;
  }
  return text.substr(0, longest);
}

void read_arguments(const Call& call, std::uint64_t address, Exec& exec) {
  std::size_t room = ExecLog::kMostArgumentBytes;
  for (; address != 0 && !exec.truncated; address += sizeof address) {
    const auto pointer = call.read<std::uint64_t>(address);
    if (pointer == 0) return;
    room -= exec.argv.emplace_back(read_text(call, pointer, room)).size();
    exec.truncated = room == 0 || exec.argv.size() == ExecLog::kMostArguments;
  }
}

}  // namespace

std::optional<std::size_t> find_shell_script(const Strings& argv) {
  if (argv.empty() || std::ranges::count(kShells, base_name(argv[0])) == 0) return std::nullopt;
  bool has_script = false;
  for (std::size_t i = 1; i < argv.size(); ++i) {
    const std::string& word = argv[i];
    if (!word.starts_with('-') && !word.starts_with('+')) return has_script ? std::optional(i) : std::nullopt;
    if (word.starts_with("--")) continue;
    has_script = has_script || contains(word, "c");
    if (word.ends_with('o') || word.ends_with('O')) ++i;  // an option's name follows
  }
  return std::nullopt;
}

std::int64_t ExecLog::command_above(pid_t pid, pid_t keeper) {
  for (int depth = 0; depth < kDeepestWalk && pid > 1 && pid != keeper; ++depth) {
    const Lineage lineage = lineage_of(pid);
    const std::lock_guard lock(mutex_);
    if (const auto known = commands_.find({pid, lineage.started}); known != commands_.end()) return known->second;
    pid = lineage.parent;
  }
  return 0;
}

void ExecLog::remember(const ProcessKey& process, std::int64_t command) {
  if (commands_.size() >= kMostProcesses) {
    std::erase_if(commands_, [](const auto& entry) { return ::kill(entry.first.first, 0) != 0 && errno == ESRCH; });
    if (commands_.size() >= kMostProcesses / 2) commands_.clear();
  }
  commands_[process] = command;
}

bool ExecLog::admit(const std::string& path, std::int64_t command) {
  Budget& budget = budgets_[{command, path}];
  const Clock::time_point now = Clock::now();
  const Clock::time_point later = std::max(budget.free_at, now) + std::chrono::seconds(1);
  if (later > now + std::chrono::seconds(kBurst)) {
    ++budget.folded;
    return false;
  }
  budget.free_at = later;
  return true;
}

void ExecLog::note(Call& call, pid_t keeper, const std::string& path, std::uint64_t argv) try {
  Exec exec{.path = path, .pid = call.process()};
  const Lineage lineage = lineage_of(exec.pid);
  const ProcessKey process{exec.pid, lineage.started};
  exec.parent = lineage.parent;
  std::unique_lock lock(mutex_);
  const auto known = commands_.find(process);
  if (known != commands_.end()) {
    exec.command = known->second;
  } else {
    lock.unlock();
    exec.command = command_above(exec.parent, keeper);
    lock.lock();
  }
  if (first_pid_ == 0) first_pid_ = exec.pid;
  const bool admitted = admit(path, exec.command);
  // What a folded shell starts shares one budget, or each would have its own.
  if (!admitted && exec.command == 0 && std::ranges::count(kShells, base_name(path)) > 0) exec.command = last_command_;
  remember(process, exec.command);
  const bool full = budgets_.size() >= kMostBudgets;
  lock.unlock();
  if (full) flush();
  if (!admitted) return;

  read_arguments(call, argv, exec);
  exec.cwd = call.proc_link(AT_FDCWD).value_or("");
  lock.lock();
  exec.starts_command = exec.command == 0 && exec.pid != first_pid_ && find_shell_script(exec.argv);
  if (exec.starts_command) remember(process, exec.command = ++last_command_);
  lock.unlock();
  on_exec_(exec);
} catch (const CallError&) {
  // The caller has gone, or the kernel will not be able to read its arguments either.
}

void ExecLog::flush() {
  std::unique_lock lock(mutex_);
  const auto budgets = std::exchange(budgets_, {});
  lock.unlock();
  for (const auto& [key, budget] : budgets) {
    if (budget.folded > 0) on_folded_(key.second, key.first, budget.folded);
  }
}

}  // namespace cordon
