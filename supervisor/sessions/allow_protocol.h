#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "policy/build/live_grants.h"
#include "policy/build/permissions.h"

// What `cordon allow` and a supervisor say over the control socket. Each reply is some rows, then `done ...`.
//   allow run|always FLAG VALUE...   -> a `grant` row for each; done WORKSPACE RESTART-COMMAND
//   revoke all|some FLAG VALUE...    -> the same, for what was taken back
//   grants                           -> the same, for all that holds
//   refusals                         -> a `refusal` row for each
namespace cordon {

// A refusal in words, with the way to allow it.
struct RefusalText {
  std::string operation;
  std::string target;
  std::string rule;
  std::string reason;
  std::string origin;
  std::uint64_t count = 1;
  std::string fix;      // flags for `cordon run`, if any would help
  std::string command;  // what to type in another terminal, if that would help
  LiveGrants grants;    // what that command grants, if it does nothing else

  Strings to_fields() const;
  static std::optional<RefusalText> from_fields(const Strings& fields);
};

enum class Lasting : std::uint8_t { run, always, next_run };

struct GrantText {
  std::string text;  // the flag and its value, or what was approved
  Lasting lasting = Lasting::run;
  std::string note;
};

struct GrantReply {
  std::vector<GrantText> grants;
  std::string workspace;  // under which grants are saved
  std::string restart;    // the command that starts the run again, if something needs that

  void send(int client) const;
};

// Empty if a flag is unknown.
std::optional<LiveGrants> grants_from(const Strings& fields, std::size_t first);

// These throw Error.
GrantReply send_allow(int control, const LiveGrants& grants, bool always);
GrantReply send_revoke(int control, const Revocation& revocation);
GrantReply query_grants(int control);
std::vector<RefusalText> query_refusals(int control);

}  // namespace cordon
