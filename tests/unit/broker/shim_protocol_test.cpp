#include "broker/shim_protocol.h"

#include <csignal>
#include <random>

#include "base/channel.h"
#include "base/message.h"
#include "tests/support/catch.h"

using namespace cordon;

TEST_CASE("shim requests survive the request channel, and damaged ones decode to something whole or not at all") {
  std::mt19937 random(3);
  const Strings words{"", "a", "\xff\n", "1,2", "K=v"};
  const auto pick = [&](std::size_t most) {
    Strings picked(random() % (most + 1));
    for (std::string& word : picked) word = words[random() % words.size()];
    return picked;
  };
  for (int round = 0; round < 3000; ++round) {
    const RunRequest request{"git", "/p", 022, random(), random(), {0, 2, 9}, pick(4), pick(3)};
    std::string bytes = encode_fields(request.to_fields());
    REQUIRE(RunRequest::from_fields(decode_fields(bytes).value(), 3) == request);
    bytes[random() % bytes.size()] = static_cast<char>(random());
    const auto damaged = decode_fields(bytes);
    if (damaged) REQUIRE(encode_fields(*damaged) == bytes);
    if (const auto parsed = damaged ? RunRequest::from_fields(*damaged, 3) : std::nullopt)
      REQUIRE(parsed->fd_numbers.size() == 3);
  }
}

TEST_CASE("a shim can send only a signal that exists") {
  const Channel channel = make_channel();
  const auto received = [&](const Strings& fields) {
    REQUIRE(send_message(channel.theirs.get(), fields));
    return ShimSignal::receive(channel.ours.get(), -1);
  };
  const ShimSignal signal = received(ShimSignal{SIGINT, true}.to_fields()).value();
  CHECK((signal.number == SIGINT && signal.from_terminal));
  for (const Strings& bad : std::vector<Strings>{{"signal", "65", "0"}, {"signal", "2"}, {"other", "2", "0"}})
    CHECK_FALSE(received(bad));
}
