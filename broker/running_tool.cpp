#include "broker/running_tool.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <csignal>

#include "base/channel.h"
#include "base/error.h"
#include "base/file.h"
#include "base/message.h"

namespace cordon {
namespace {

constexpr int kExitKilled = 128 + SIGKILL;

}  // namespace

void ToolMonitor::meter_output(const std::vector<int>& numbers, std::vector<Fd>& fds) {
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (numbers[i] != STDOUT_FILENO && numbers[i] != STDERR_FILENO) continue;
    const bool is_out = numbers[i] == STDOUT_FILENO;
    const std::optional<std::uint64_t>& limit = is_out ? limits_.stdout_max_bytes : limits_.stderr_max_bytes;
    if (!limit) continue;
    Pipe pipe = make_pipe();
    meters_.push_back(
        {is_out ? "stdout" : "stderr", *limit, 0, std::move(pipe.read), std::exchange(fds[i], std::move(pipe.write))});
  }
}

// At most PIPE_BUF at a time, and only when the caller's side has room, so that this never blocks.
void ToolMonitor::pass_output(Meter& meter) {
  std::array<char, PIPE_BUF> buffer;
  const ssize_t got = ::read(meter.from_tool.get(), buffer.data(), buffer.size());
  const auto length = static_cast<std::size_t>(std::max<ssize_t>(got, 0));
  const std::size_t allowed = std::min<std::uint64_t>(length, meter.limit - meter.passed);
  meter.passed += allowed;
  if (got <= 0 || !write_all(meter.to_caller.get(), {buffer.data(), allowed})) {
    meter.from_tool.reset();
    meter.to_caller.reset();
  } else if (allowed < length) {
    throw Error("tool-output-limit",
                "the tool was ended for writing more than " + counted(meter.limit, "byte") + " to " + meter.name,
                "ask it for less, or raise its `stdio` limit", kExitKilled);
  }
}

void ToolMonitor::forward_shim_signal(RunningTool& tool) const {
  const std::optional<ShimSignal> signal = ShimSignal::receive(channel_, 1000);
  if (!signal) throw Error("shim-gone", "the shim has gone", "", kExitKilled);
  tool.forward_signal(signal->number, signal->from_terminal);
}

ToolReport ToolMonitor::wait_for(RunningTool& tool) {
  using Clock = std::chrono::steady_clock;
  constexpr std::uint64_t kLongestSeconds = 365ULL * 24 * 3600;
  const auto deadline = Clock::now() + std::chrono::seconds(std::min(
                                           limits_.wall_time_seconds.value_or(kLongestSeconds), kLongestSeconds));
  std::optional<ToolReport> ending;
  while (!ending ||
         std::ranges::any_of(meters_, [](const Meter& meter) { return static_cast<bool>(meter.from_tool); })) {
    if (Clock::now() >= deadline) {
      throw Error("tool-time-limit",
                  "the tool was ended after " + counted(limits_.wall_time_seconds.value_or(kLongestSeconds), "second"),
                  "raise its `wall_time_seconds`", kExitKilled);
    }
    std::vector<pollfd> sources{{channel_, POLLIN, 0}, {ending ? -1 : tool.report_fd(), POLLIN, 0}};
    for (const Meter& meter : meters_) {
      const bool has_output = meter.from_tool && wait_readable(meter.from_tool.get(), 0);
      sources.push_back(has_output ? pollfd{meter.to_caller.get(), POLLOUT, 0}
                                   : pollfd{meter.from_tool.get(), POLLIN, 0});
    }
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    ::poll(sources.data(), sources.size(), static_cast<int>(std::clamp<std::int64_t>(left, 0, INT_MAX)));
    for (std::size_t i = 0; i < meters_.size(); ++i) {
      if (sources[i + 2].events == POLLOUT && sources[i + 2].revents != 0) pass_output(meters_[i]);
    }
    if (sources[1].revents != 0) {
      const ToolReport report = tool.next_report().value_or(ToolReport{.status = kExitKilled, .signal = SIGKILL});
      if (report.stopped) send_message(channel_, report.to_fields());
      if (!report.stopped) ending = report;
    } else if (sources[0].revents != 0) {
      forward_shim_signal(tool);
    }
  }
  return *ending;
}

}  // namespace cordon
