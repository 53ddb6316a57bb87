#include "proxy/credentials/secret.h"
#include <sys/wait.h>
#include <unistd.h>
#include <random>
#include "base/text.h"
#include "tests/support/catch.h"

using namespace cordon;
using namespace cordon::proxy;

TEST_CASE("a secret is masked wherever the stream is cut, and nothing else changes") {
  const std::string secret = "abab-secret-abab";
  const Strings pieces{secret, "a", "ab", "abab-sec", "-secret-abab", "x", "\n"};
  std::mt19937 random(7);
  for (int round = 0; round < 3000; ++round) {
    std::string text;
    for (int i = 0; i < 8; ++i) text += pieces[random() % pieces.size()];
    std::string expected = text;
    std::vector<bool> may_pass(text.size());
    for (std::size_t at = text.find(secret); at != std::string::npos; at = text.find(secret, at + 1)) {
      expected.replace(at, secret.size(), secret.size(), '*');
      for (std::size_t i = 0; i < Scrubber::kLongestUnheldPrefix; ++i) may_pass[at + i] = true;
    }
    Scrubber scrubber;
    scrubber.add(secret);
    std::string output;
    for (std::size_t at = 0, size = 0; at < text.size(); at += size) {
      size = 1 + random() % 12;
      std::string piece = text.substr(at, size);
      scrubber.scrub(piece);
      output += piece;
    }
    output += scrubber.finish();
    for (std::size_t i = 0; i < output.size() && i < text.size(); ++i) {
      if (may_pass[i] && output[i] == text[i]) output[i] = '*';
    }
    if (output != expected) FAIL(text << " became " << output);
  }
}

TEST_CASE("a forked process does not get a real key") {
  const Secret secret("made-up-key");
  const pid_t child = ::fork();
  if (child == 0) ::_exit(secret.view().find_first_not_of('\0') == std::string_view::npos ? 0 : 1);
  int status = -1;
  ::waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(secret.view() == "made-up-key");
}
