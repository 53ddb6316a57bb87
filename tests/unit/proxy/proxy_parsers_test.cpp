#include <sys/wait.h>
#include <unistd.h>

#include <random>

#include "base/text.h"
#include "proxy/credentials/secret.h"
#include "proxy/dns/dns.h"
#include "proxy/http/http.h"
#include "proxy/tls/hello.h"
#include "tests/support/catch.h"

using namespace cordon;
using namespace cordon::proxy;
using namespace std::string_literals;

namespace {

std::string counted_bytes(std::size_t width, const std::string& bytes) {
  std::string prefix;
  while (width-- > 0) prefix += static_cast<char>(bytes.size() >> (8 * width));
  return prefix + bytes;
}

std::string server_name(const std::string& name) {
  return "\0\0"s + counted_bytes(2, counted_bytes(2, "\0"s + counted_bytes(2, name)));
}

std::string hello_with(const std::string& extensions, std::size_t record_size = 16384) {
  const std::string body = "\3\3" + std::string(32, 'r') + "\0\0\2\x13\1\1\0"s + counted_bytes(2, extensions);
  const std::string message = "\1" + counted_bytes(3, body);
  std::string records;
  for (std::size_t at = 0; at < message.size(); at += record_size) {
    records += "\x16\3\1" + counted_bytes(2, message.substr(at, record_size));
  }
  return records;
}

const std::string kQuery = "\x12\x34\1\0\0\1\0\0\0\0\0\0\3api\4test\0\0\1\0\1"s;

}  // namespace

TEST_CASE("the server name is found however the hello is cut into records") {
  for (std::size_t size = 1; size < 80; ++size) {
    const std::string hello = hello_with("\0\x17\0\0"s + server_name("api.test"), size);
    CHECK(read_tls_hello(hello).server_name == "api.test");
    for (std::size_t cut = 0; cut < hello.size(); cut += 3) {
      if (read_tls_hello(hello.substr(0, cut)).state != TlsHello::State::incomplete) FAIL(size << " " << cut);
    }
  }
  CHECK(read_tls_hello(hello_with("")).state == TlsHello::State::complete);
  CHECK(read_tls_hello("SSH-2.0").state == TlsHello::State::not_tls);
  const std::string endless = "\x16\3\1\xff\xff" + std::string(kLongestHello, '\1');
  for (const std::string& bad : {hello_with(server_name("a.test") + server_name("b.test")), hello_with("\0\0\0\x09x"s),
                                 "\x15\3\1\0\2\1\0"s + hello_with(server_name("a.test")), endless}) {
    CHECK(read_tls_hello(bad).state == TlsHello::State::malformed);
  }
}

TEST_CASE("a DNS query is answered, and a damaged one is refused or repeated faithfully") {
  const auto query = parse_dns_query(kQuery);
  REQUIRE(query);
  CHECK((query->name == "api.test" && query->wants_ipv4));
  CHECK(dns_reply(*query, DnsStatus::found, IpAddress::parse("198.18.0.1")) ==
        counted_bytes(2, "\x12\x34\x81\x80\0\1\0\1\0\0\0\0"s + kQuery.substr(12) +
                             "\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\xc6\x12\0\1"s));
  for (std::size_t cut = 0; cut < kQuery.size(); ++cut) CHECK(!parse_dns_query(kQuery.substr(0, cut)));
  std::mt19937 random(53);
  for (int round = 0; round < 5000; ++round) {
    std::string damaged = kQuery;
    damaged[random() % damaged.size()] = static_cast<char>(random());
    const auto parsed = parse_dns_query(damaged);
    if (parsed && !damaged.substr(12).starts_with(parsed->question)) FAIL(round);
  }
}

TEST_CASE("a chunked body is the same however it arrives") {
  const std::string wire =
      "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n5;x=y\r\nhello\r\n4\r\n\r\n\r\n\r\n0\r\nLate: "
      "1\r\n\r\nNEXT";
  std::mt19937 random(9112);
  for (unsigned round = 0; round < 2000; ++round) {
    HttpReader reader(HttpReader::Kind::request, 1024);
    std::string inbox;
    std::string body;
    bool has_head = false;
    for (std::size_t at = 0, size = 0; at < wire.size(); at += size) {
      size = 1 + random() % (1 + round % 40);
      inbox += wire.substr(at, size);
      has_head = has_head || reader.take_head(inbox);
      if (has_head) body += reader.take_body(inbox);
    }
    if (!reader.done() || body != "hello\r\n\r\n" || inbox != "NEXT" || reader.head().count("late") > 0) FAIL(round);
  }
}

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
