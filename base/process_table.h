#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace cordon {

struct ProcessFacts {
  pid_t pid = 0;
  std::string name;
  pid_t parent = 0;
  pid_t group = 0;
  dev_t terminal = 0;
};

// `pid` may be a thread's.
std::optional<ProcessFacts> process_facts(pid_t pid);
std::vector<ProcessFacts> all_processes();

// True for the processes of the sandbox that `keeper` keeps, and their threads.
bool descends_from(pid_t pid, pid_t keeper);

}  // namespace cordon
