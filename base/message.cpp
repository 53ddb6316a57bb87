#include "base/message.h"

#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "base/channel.h"

namespace cordon {
namespace {

// A message is cut into packets. The first starts with the whole length and carries the descriptors.
constexpr std::size_t kPacketSize = 32768;

void append_length(std::string& bytes, std::size_t length) {
  const auto value = static_cast<std::uint32_t>(length);
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

std::optional<std::size_t> take_length(std::string_view& bytes) {
  std::uint32_t value = 0;
  if (bytes.size() < sizeof value) return std::nullopt;
  std::memcpy(&value, bytes.data(), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

}  // namespace

Fd connect_to_supervisor() {
  return Fd(static_cast<int>(TEMP_FAILURE_RETRY(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, kRequestProtocol))));
}

void send_error(int channel, const Error& error) {
  send_message(channel, {"error", error.code(), printable(error.what()), printable(error.remedy()),
                         std::to_string(error.exit_status())});
}

Strings receive_reply(int channel) {
  return receive_reply_with_fds(channel).fields;
}

Message receive_reply_with_fds(int channel) {
  std::optional<Message> message = receive_message(channel, -1);
  // A reply that was sent before our own last message was read follows the reset that this causes.
  if (!message && errno == ECONNRESET) message = receive_message(channel, 0);
  if (!message)
    throw Error("no-supervisor", "the supervisor hung up", "the run has ended, or too many requests are open",
                kExitDenied);
  const Strings& fields = message->fields;
  if (fields[0] == "error" && fields.size() == 5) {
    throw Error(fields[1], fields[2], fields[3], static_cast<int>(parse_unsigned(fields[4]).value_or(kExitDenied)));
  }
  return std::move(*message);
}

std::string encode_fields(const Strings& fields) {
  std::string bytes;
  for (const std::string& field : fields) {
    append_length(bytes, field.size());
    bytes += field;
  }
  return bytes;
}

std::optional<Strings> decode_fields(std::string_view bytes) {
  Strings fields;
  while (!bytes.empty()) {
    const auto length = take_length(bytes);
    if (!length || *length > bytes.size() || fields.size() == kMostMessageFields) return std::nullopt;
    const std::string_view field = bytes.substr(0, *length);
    // Fields become arguments and variables, where a NUL would cut off what a rule had matched.
    if (field.find('\0') != std::string_view::npos) return std::nullopt;
    fields.emplace_back(field);
    bytes.remove_prefix(*length);
  }
  if (fields.empty()) return std::nullopt;
  return fields;
}

bool send_message(int channel, const Strings& fields, std::span<const int> fds) {
  const std::string body = encode_fields(fields);
  if (body.size() > kLargestMessage) {
    errno = E2BIG;
    return false;
  }
  std::string bytes;
  append_length(bytes, body.size());
  bytes += body;
  for (std::size_t offset = 0; offset < bytes.size(); offset += kPacketSize) {
    if (!send_packet(channel, std::string_view(bytes).substr(offset, kPacketSize), std::exchange(fds, {})))
      return false;
  }
  return true;
}

std::optional<Message> receive_message(int channel, int milliseconds) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::milliseconds(milliseconds);
  const auto next_packet = [&](std::size_t most_fds) -> std::optional<Packet> {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (!wait_readable(channel, milliseconds < 0 ? -1 : static_cast<int>(std::max<decltype(left + 0)>(left, 0))))
      return std::nullopt;
    return receive_packet(channel, kPacketSize, most_fds);
  };
  std::optional<Packet> first = next_packet(kMostPacketFds);
  std::string_view start = first ? std::string_view(first->bytes) : "";
  const auto length = take_length(start);
  if (!length || *length > kLargestMessage) return std::nullopt;
  std::string body(start);
  while (body.size() < *length) {
    const std::optional<Packet> packet = next_packet(0);
    if (!packet) return std::nullopt;
    body += packet->bytes;
  }
  std::optional<Strings> fields = body.size() == *length ? decode_fields(body) : std::nullopt;
  if (!fields) return std::nullopt;
  return Message{std::move(*fields), std::move(first->fds)};
}

}  // namespace cordon
