#include <array>

#include "base/channel.h"
#include "policy/build/why.h"
#include "supervisor/request.h"
#include "tests/support/catch.h"

using namespace cordon;

namespace {

// The error's code, or where the handler is to run.
std::string outcome(Party party, const Strings& fields, std::span<const int> fds = {}) {
  const Channel channel = make_channel();
  REQUIRE(send_message(channel.theirs.get(), fields, fds));
  try {
    return receive_request(party, channel.ours.get()).confined ? "confined" : "unconfined";
  } catch (const Error& error) {
    return error.code();
  }
}

}  // namespace

TEST_CASE("each party can make its own requests and none of the other's") {
  const Pipe pipe = make_pipe();
  const std::array terminal{pipe.read.get()};
  for (const Strings& owners : std::vector<Strings>{{"status"},
                                                    {"answer", "1", "yes", "always"},
                                                    {"attach"},
                                                    {"detach"},
                                                    {"allow", "run", "--read", "/a"},
                                                    {"revoke", "all"},
                                                    {"grants"},
                                                    {"refusals"}}) {
    CAPTURE(owners[0]);
    CHECK(outcome(Party::owner, owners, terminal) == "unconfined");
    CHECK(outcome(Party::sandbox, owners, terminal) == "bad-request");
  }
  const Strings why = Question{.target = "/a"}.to_fields();
  const Strings run = RunRequest{.tool = "git", .cwd = "/"}.to_fields();
  CHECK(outcome(Party::sandbox, why) == "confined");
  CHECK(outcome(Party::sandbox, run) == "unconfined");
  CHECK(outcome(Party::owner, why) == "bad-request");
  CHECK(outcome(Party::owner, run) == "bad-request");
}

TEST_CASE("a malformed request gets no handler") {
  for (const Strings& bad : std::vector<Strings>{
           {"other"}, {"why"}, {"why", "path", "/a", "eat"}, {"why", "host", "a.test", "0"}, {"run", "git"}})
    CHECK(outcome(Party::sandbox, bad) == "bad-request");
  CHECK(outcome(Party::owner, {"answer", "1"}) == "bad-request");
  CHECK(outcome(Party::owner, {"attach"}) == "bad-request");
}
