#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "base/host_env.h"

namespace cordon {

// Says whether a sandbox could have changed a canonical path.
using Writable = std::function<bool(const std::string& path)>;

// Finds a program to run outside any sandbox. Relative PATH entries are passed over, and so is every candidate
// that is reached through a place that `writable` accepts.
std::optional<std::string> find_trusted_program(const std::string& name, const std::string& search_path,
                                                const Writable& writable);

// `search_path` without the entries that find_trusted_program would pass over, for the helper's own children.
std::string trusted_search_path(const std::string& search_path, const Writable& writable);

bool is_executable_file(const std::string& path);

// The shell's form of a wait status: the exit code, or 128 plus the signal.
int exit_status_of(int wait_status);

struct Subprocess {
  Strings argv;  // argv[0] is the program's path
  Environment environment;
  std::string cwd = "/";
  std::chrono::seconds timeout{60};
  std::size_t output_limit = std::size_t{1} << 20;
  int input = -1;            // its standard input, if it has one
  int lifeline = -1;         // run_subprocess gives up once this socket is hung up
  bool own_session = false;  // it then has no terminal to ask on
};

struct SubprocessResult {
  int status = 0;
  std::string out;
  std::string err;
};

// Starts a helper with default signals, for the caller to wait for. Throws if it cannot start.
pid_t spawn_subprocess(const Subprocess& request, int out, int err);

// Throws if it cannot start, or passes its time or output limit.
SubprocessResult run_subprocess(const Subprocess& request);

// A null-terminated array for exec. It points into `strings`.
std::vector<char*> pointer_array(const Strings& strings);

}  // namespace cordon
