#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cordon::proxy {

struct Field {
  std::string name;
  std::string value;
};

bool same_name(std::string_view a, std::string_view b);  // ignoring case

// In lower case, and with hyphens for underscores, as CGI and its heirs read a name.
std::string plain_name(std::string_view name);

// The start line and fields of a request or a response.
struct Head {
  std::string method;
  std::string target;
  int status = 0;
  std::string reason;
  int version = 11;
  std::vector<Field> fields;

  std::string get(std::string_view name) const;  // the first; empty if there is none
  std::size_t count(std::string_view name) const;
  bool has_token(std::string_view name, std::string_view token) const;
  void remove(std::string_view name);
  void set(std::string_view name, std::string value);

  // Those that concern one connection alone (RFC 9110, section 7.6.1).
  void remove_hop_fields();

  // As HTTP/1.1, in a single allocation, so that wiping the result leaves no copy.
  std::string serialise() const;
};

// Parses one message as it arrives. All of Beast is behind this class. A malformed message throws Refusal.
class HttpReader {
 public:
  enum class Kind : std::uint8_t { request, response, response_without_body };

  HttpReader(Kind kind, std::size_t head_limit);
  ~HttpReader();

  // These remove what they use from `input`.
  bool take_head(std::string& input);  // true once the head is whole
  std::string take_body(std::string& input);
  // Says that no more will come. True if that ends the message properly.
  bool take_end();

  Head& head();
  bool done() const;
  bool chunked() const;
  bool keep_alive() const;
  std::optional<std::uint64_t> content_length() const;

  class Parser;

 private:
  std::unique_ptr<Parser> parser_;
};

std::string as_chunk(std::string_view bytes);  // nothing for no bytes
inline constexpr std::string_view kLastChunk = "0\r\n\r\n";

}  // namespace cordon::proxy
