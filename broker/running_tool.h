#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "broker/shim_protocol.h"
#include "policy/rules/commands.h"

namespace cordon {

// A launched tool, as the supervisor hands it to the broker. Destroying it ends the tool and all that it started.
class RunningTool {
 public:
  virtual ~RunningTool() = default;

  virtual int report_fd() const = 0;
  virtual std::optional<ToolReport> next_report() = 0;
  // `from_terminal`: the kernel sent it to the shim's whole process group, which the tool may share.
  virtual void forward_signal(int signal, bool from_terminal) = 0;
};

// Stays with one tool until it ends: passes on its shim's signals, and keeps its time and output limits.
class ToolMonitor {
 public:
  ToolMonitor(int channel, const ToolLimits& limits) : channel_(channel), limits_(limits) {}

  // Puts a pipe in place of each standard stream that has a limit.
  void meter_output(const std::vector<int>& numbers, std::vector<Fd>& fds);

  // Throws Error if a limit is passed or the shim goes.
  ToolReport wait_for(RunningTool& tool);

 private:
  struct Meter {
    std::string name;
    std::uint64_t limit = 0;
    std::uint64_t passed = 0;
    Fd from_tool;
    Fd to_caller;
  };

  void pass_output(Meter& meter);
  void forward_shim_signal(RunningTool& tool) const;

  int channel_;
  const ToolLimits& limits_;
  std::vector<Meter> meters_;
};

}  // namespace cordon
