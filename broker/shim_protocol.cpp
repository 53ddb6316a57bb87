#include "broker/shim_protocol.h"

#include <algorithm>
#include <climits>
#include <csignal>

#include "base/confine.h"
#include "base/message.h"

namespace cordon {
namespace {

enum Field : std::size_t { kKind, kTool, kCwd, kUmask, kBlocked, kIgnored, kFds, kArgumentCount, kFirstArgument };

}  // namespace

Strings RunRequest::to_fields() const {
  Strings numbers;
  for (const int fd : fd_numbers) numbers.push_back(std::to_string(fd));
  Strings fields{"run",
                 tool,
                 cwd,
                 std::to_string(umask),
                 std::to_string(blocked_signals),
                 std::to_string(ignored_signals),
                 join(numbers, ","),
                 std::to_string(arguments.size())};
  fields.insert(fields.end(), arguments.begin(), arguments.end());
  fields.insert(fields.end(), environment.begin(), environment.end());
  return fields;
}

std::optional<RunRequest> RunRequest::from_fields(const Strings& fields, std::size_t attached_fds) {
  if (fields.size() < kFirstArgument || fields[kTool].size() > NAME_MAX || fields[kFds].size() > PATH_MAX)
    return std::nullopt;
  const auto mask = parse_unsigned(fields[kUmask]);
  const auto blocked = parse_unsigned(fields[kBlocked]);
  const auto ignored = parse_unsigned(fields[kIgnored]);
  const auto count = parse_unsigned(fields[kArgumentCount]);
  if (!mask || *mask > 0777 || !blocked || !ignored || !count || *count > fields.size() - kFirstArgument)
    return std::nullopt;
  if (!fields[kCwd].starts_with('/') || fields[kCwd].size() >= PATH_MAX) return std::nullopt;
  const auto first = fields.begin() + kFirstArgument;
  const auto last = first + static_cast<std::ptrdiff_t>(*count);
  RunRequest request{fields[kTool], fields[kCwd],        static_cast<mode_t>(*mask), *blocked, *ignored, {},
                     {first, last}, {last, fields.end()}};
  for (const std::string& word : split(fields[kFds], ',')) {
    const auto fd = parse_unsigned(word);
    if (!fd || *fd > kHighestToolFd || std::ranges::count(request.fd_numbers, static_cast<int>(*fd)) > 0)
      return std::nullopt;
    request.fd_numbers.push_back(static_cast<int>(*fd));
  }
  if (request.fd_numbers.size() != attached_fds) return std::nullopt;
  return request;
}

std::optional<ShimSignal> ShimSignal::receive(int channel, int milliseconds) {
  std::optional<ShimSignal> signal;
  run_confined([&] {
    const std::optional<Message> message = receive_message(channel, milliseconds);
    if (!message || message->fields.size() != 3 || message->fields[0] != "signal") return;
    if (const auto value = parse_unsigned(message->fields[1]); value && *value < NSIG)
      signal = ShimSignal{static_cast<int>(*value), message->fields[2] == "1"};
  });
  return signal;
}

Strings ToolReport::to_fields() const {
  if (stopped) return {"stopped", std::to_string(signal)};
  return {"exited", std::to_string(status), std::to_string(signal)};
}

ToolReport ToolReport::from_fields(const Strings& fields) {
  const auto number = [&](std::size_t at) {
    return at < fields.size() ? static_cast<int>(parse_unsigned(fields[at]).value_or(0)) : 0;
  };
  return fields[0] == "exited" ? ToolReport{false, number(1), number(2)} : ToolReport{true, 0, number(1)};
}

}  // namespace cordon
