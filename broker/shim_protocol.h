#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"

// A shim sends a RunRequest, then a ShimSignal for each signal that it gets. It is sent ToolReports, or an error.
namespace cordon {

inline constexpr int kHighestToolFd = 1023;

struct RunRequest {
  std::string tool;
  std::string cwd;
  mode_t umask = 022;
  std::uint64_t blocked_signals = 0;  // bit N-1 is signal N
  std::uint64_t ignored_signals = 0;
  std::vector<int> fd_numbers;  // where each attached descriptor belongs
  Strings arguments;            // without the program's name
  Strings environment;

  Strings to_fields() const;
  static std::optional<RunRequest> from_fields(const Strings& fields, std::size_t attached_fds);
  bool operator==(const RunRequest&) const = default;
};

struct ShimSignal {
  int number = 0;
  bool from_terminal = false;

  Strings to_fields() const { return {"signal", std::to_string(number), from_terminal ? "1" : "0"}; }
  // Parses on a confined thread. Empty if the shim has gone, or sends anything else.
  static std::optional<ShimSignal> receive(int channel, int milliseconds);
};

struct ToolReport {
  bool stopped = false;
  int status = 0;
  int signal = 0;  // what stopped or killed it

  Strings to_fields() const;
  static ToolReport from_fields(const Strings& fields);
};

}  // namespace cordon
