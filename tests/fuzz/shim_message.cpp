// What a process in the sandbox can say to its supervisor.
#include <algorithm>
#include <cstdlib>

#include "base/message.h"
#include "broker/shim_protocol.h"
#include "policy/build/why.h"

using namespace cordon;

namespace {

void check_run_request(const Strings& fields, std::size_t attached_fds) {
  const auto request = RunRequest::from_fields(fields, attached_fds);
  if (!request) return;
  const auto is_out_of_range = [](int fd) { return fd < 0 || fd > kHighestToolFd; };
  if (request->fd_numbers.size() != attached_fds || std::ranges::any_of(request->fd_numbers, is_out_of_range) ||
      RunRequest::from_fields(request->to_fields(), attached_fds) != request) {
    std::abort();
  }
}

template <typename Message>
void check_round_trip(const Strings& fields) {
  const auto message = Message::from_fields(fields);
  if (!message) return;
  const auto again = Message::from_fields(message->to_fields());
  if (!again || again->to_fields() != message->to_fields()) std::abort();
}

void check_fields(const Strings& fields) {
  for (std::size_t attached_fds = 0; attached_fds <= 4; ++attached_fds) check_run_request(fields, attached_fds);
  check_round_trip<Question>(fields);
  check_round_trip<AnswerText>(fields);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (const auto fields = decode_fields(bytes)) {
    if (fields->empty() || encode_fields(*fields) != bytes || contains(join(*fields, ""), {"\0", 1})) std::abort();
    check_fields(*fields);
  }
  // Most mutations break the framing, so each line is also taken as a field.
  check_fields(split(bytes, '\n'));
  return 0;
}
