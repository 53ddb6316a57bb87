#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"

// How a process inside a sandbox talks to its supervisor. It asks for a socket with a protocol number that no kernel
// knows, and the trap answers with one end of a fresh pair. Who is calling is known from the listener alone.
namespace cordon {

inline constexpr int kRequestProtocol = 0x636f7264;
inline constexpr std::size_t kLargestMessage = std::size_t{4} << 20;
inline constexpr std::size_t kMostMessageFields = 200000;

// The first field says what kind of message it is.
struct Message {
  Strings fields;
  std::vector<Fd> fds;
};

// Empty outside a supervised sandbox.
Fd connect_to_supervisor();

bool send_message(int channel, const Strings& fields, std::span<const int> fds = {});

// Empty if the peer hangs up, breaks the format or a limit, or takes longer than `milliseconds` (negative: for ever).
std::optional<Message> receive_message(int channel, int milliseconds);

// A refusal crosses the channel as an `error` message, and is thrown again on the other side.
void send_error(int channel, const Error& error);
Strings receive_reply(int channel);
Message receive_reply_with_fds(int channel);

// Each field is a 32-bit length and that many bytes.
std::string encode_fields(const Strings& fields);
std::optional<Strings> decode_fields(std::string_view bytes);

}  // namespace cordon
