#include "base/process_table.h"

#include "base/file.h"

namespace cordon {

std::optional<ProcessFacts> process_facts(pid_t pid) {
  const std::string text = try_read_file("/proc/" + std::to_string(pid) + "/stat", 4096).value_or("");
  // The name may hold anything, so the fields are counted from its last parenthesis.
  const std::size_t open = text.find('(');
  const std::size_t close = text.rfind(')');
  if (open == std::string::npos || close == std::string::npos) return std::nullopt;
  const Strings fields = split(std::string_view(text).substr(close + 1, 80), ' ');
  if (fields.size() < 5) return std::nullopt;
  const auto number = [&](std::size_t index) { return parse_unsigned(fields[index]).value_or(0); };
  return ProcessFacts{.pid = pid,
                      .name = text.substr(open + 1, close - open - 1),
                      .parent = static_cast<pid_t>(number(1)),
                      .group = static_cast<pid_t>(number(2)),
                      .terminal = number(4)};
}

std::vector<ProcessFacts> all_processes() {
  std::vector<ProcessFacts> processes;
  for (const std::string& name : list_directory("/proc")) {
    const auto pid = parse_unsigned(name);
    if (auto facts = pid ? process_facts(static_cast<pid_t>(*pid)) : std::nullopt)
      processes.push_back(std::move(*facts));
  }
  return processes;
}

bool descends_from(pid_t pid, pid_t keeper) {
  constexpr int kMostSteps = 4096;
  pid_t current = pid;
  for (int step = 0; step < kMostSteps && current > 1; ++step) {
    const auto facts = process_facts(current);
    if (!facts && current == pid) return false;
    if (facts && facts->parent == keeper) return true;
    // An ancestor that has just died has handed its children up, so the walk starts again.
    current = facts ? facts->parent : pid;
  }
  return false;
}

}  // namespace cordon
