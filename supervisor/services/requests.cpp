#include <algorithm>
#include <array>

#include "supervisor/request.h"

namespace cordon {

// Turns a message into values, and binds them in a handler. Returns none if the message is malformed.
using RequestParser = RequestHandler(const Message&);

RequestParser parse_why;
RequestParser parse_run;
RequestParser parse_news;
RequestParser parse_git_sign;
RequestParser parse_git_verify;
RequestParser parse_git_ssh;
RequestParser parse_git_reload;
RequestParser parse_allow;
RequestParser parse_revoke;
RequestParser parse_grants;
RequestParser parse_refusals;
RequestParser parse_mark;
RequestParser parse_owners_mark;
RequestParser parse_restore;
RequestParser parse_status;
RequestParser parse_answer;
RequestParser parse_attach;
RequestParser parse_detach;

namespace {

// Where the handler runs. A sandbox's message is always parsed on a confined thread.
enum class Thread : std::uint8_t { confined, unconfined, main };

struct Row {
  std::string_view name;
  Party party;
  Thread thread;
  RequestParser* parse;
};

// clang-format off
constexpr std::array kRequests{
    Row{"why",    Party::sandbox, Thread::confined,   parse_why},
    Row{"mark",   Party::sandbox, Thread::unconfined, parse_mark},
    Row{"run",    Party::sandbox, Thread::unconfined, parse_run},
    Row{"news",   Party::sandbox, Thread::unconfined, parse_news},
    Row{"git-sign", Party::sandbox, Thread::unconfined, parse_git_sign},
    Row{"git-verify", Party::sandbox, Thread::unconfined, parse_git_verify},
    Row{"git-ssh", Party::sandbox, Thread::unconfined, parse_git_ssh},

    Row{"status", Party::owner,   Thread::main,       parse_status},
    Row{"answer", Party::owner,   Thread::main,       parse_answer},
    Row{"mark",   Party::owner,   Thread::main,       parse_owners_mark},
    Row{"restore", Party::owner,  Thread::main,       parse_restore},
    Row{"attach", Party::owner,   Thread::main,       parse_attach},
    Row{"detach", Party::owner,   Thread::main,       parse_detach},
    Row{"allow",  Party::owner,   Thread::main,       parse_allow},
    Row{"revoke", Party::owner,   Thread::main,       parse_revoke},
    Row{"grants", Party::owner,   Thread::main,       parse_grants},
    Row{"refusals", Party::owner, Thread::main,       parse_refusals},
    Row{"git-reload", Party::owner, Thread::main,     parse_git_reload},
};
// clang-format on
static_assert(std::ranges::all_of(kRequests, [](const Row& row) {
  return (row.party == Party::owner) == (row.thread == Thread::main);
}));

constexpr int kSandboxMilliseconds = 30000;
constexpr int kOwnerMilliseconds = 200;  // the terminal's relay waits meanwhile

}  // namespace

ParsedRequest receive_request(Party party, int channel) {
  std::optional<Message> message =
      receive_message(channel, party == Party::owner ? kOwnerMilliseconds : kSandboxMilliseconds);
  for (const Row& row : kRequests) {
    if (!message || row.party != party || row.name != message->fields[0]) continue;
    if (RequestHandler handler = row.parse(*message))
      return {std::move(handler), row.thread == Thread::confined, std::move(message->fds)};
  }
  if (party == Party::owner)
    throw Error("bad-request", "the run does not know that request", "use the cordon that started it", 1);
  throw Error("bad-request", "the request is malformed, too large, or not a sandbox's to make", "", kExitDenied);
}

void serve_owner(Session& session, Fd& channel) {
  ParsedRequest parsed = receive_request(Party::owner, channel.get());
  Request request{session, {}, channel, std::move(parsed.fds)};
  parsed.handler(request);
}

}  // namespace cordon
