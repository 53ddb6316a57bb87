#include "proxy/http/http.h"

#include <algorithm>
#include <array>
#include <limits>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <boost/beast/http/basic_parser.hpp>

#include "base/text.h"
#include "proxy/http/refusal.h"

namespace cordon::proxy {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using BeastText = boost::beast::string_view;

constexpr std::size_t kMostFields = 256;
constexpr std::array kHopFields{
    "connection",        "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te", "trailer",
    "transfer-encoding", "upgrade"};

std::string copy(BeastText text) {
  return {text.data(), text.size()};
}

}  // namespace

class HttpReader::Parser {
 public:
  Parser(bool for_request, std::size_t its_limit) : is_request(for_request), limit(its_limit) {}
  virtual ~Parser() = default;

  virtual std::size_t put(std::string_view input, error_code& error) = 0;
  virtual bool put_end() = 0;
  virtual bool is_complete() const = 0;

  [[noreturn]] void refuse(int status, Rule rule, const std::string& fault) const {
    if (is_request) throw Refusal(status, rule, "the request is refused: " + fault);
    throw Refusal(kBadGateway, Rule::bad_response, "the upstream's response is refused: " + fault);
  }

  void feed(std::string& input) {
    error_code error;
    if (!input.empty()) input.erase(0, put(input, error));
    const bool needs_more = error == http::error::need_more;
    if (error == http::error::header_limit || (needs_more && input.size() > limit) || field_count > kMostFields) {
      refuse(431, Rule::head_too_large, fmt::format("its head passes {} bytes or {} fields", limit, kMostFields));
    }
    if (error == http::error::bad_version)
      refuse(505, Rule::http_version, "only HTTP/1.0 and HTTP/1.1 are spoken here");
    if (error && !needs_more) refuse(kBadRequest, Rule::malformed_request, error.message());
  }

  // RFC 9112, section 6: whatever two parsers could frame differently is refused.
  void check_framing() const {
    const std::size_t codings = head.count("transfer-encoding");
    const std::size_t lengths = head.count("content-length");
    const bool plainly_chunked = same_name(head.get("transfer-encoding"), "chunked") && head.version == 11;
    const bool one_length = lengths == 0 || (lengths == 1 && parse_unsigned(head.get("content-length")));
    if ((codings > 0 && (codings > 1 || lengths > 0 || !plainly_chunked)) || (is_request && !one_length)) {
      refuse(kBadRequest, Rule::ambiguous_framing, "Content-Length and Transfer-Encoding leave its length in doubt");
    }
    if (is_request && head.count("host") > 1) refuse(kBadRequest, Rule::malformed_request, "it has two Host fields");
  }

  bool is_request;
  std::size_t limit;
  Head head;
  std::string body;
  std::size_t field_count = 0;
  bool head_done = false;
  bool chunked_body = false;
  bool persistent = false;
  std::optional<std::uint64_t> length;
};

namespace {

template <bool kIsRequest>
class BeastParser final : public HttpReader::Parser, private http::basic_parser<kIsRequest> {
  using Base = http::basic_parser<kIsRequest>;

 public:
  BeastParser(std::size_t head_limit, bool without_body) : Parser(kIsRequest, head_limit) {
    Base::header_limit(static_cast<std::uint32_t>(head_limit));
    Base::body_limit(std::numeric_limits<std::uint64_t>::max());
    Base::skip(without_body);
  }

  std::size_t put(std::string_view input, error_code& error) override {
    Base::eager(head_done);
    return Base::put(boost::asio::const_buffer(input.data(), input.size()), error);
  }

  bool put_end() override {
    error_code error;
    Base::put_eof(error);
    return !error;
  }

  bool is_complete() const override { return Base::is_done(); }

 private:
  void on_request_impl(http::verb, BeastText method, BeastText target, int version, error_code&) override {
    head.method = copy(method);
    head.target = copy(target);
    head.version = version;
  }

  void on_response_impl(int status, BeastText reason, int version, error_code&) override {
    head.status = status;
    head.reason = copy(reason);
    head.version = version;
  }

  // Trailers are dropped, as RFC 9112 lets an intermediary do.
  void on_field_impl(http::field, BeastText name, BeastText value, error_code&) override {
    if (++field_count <= kMostFields && !head_done) head.fields.push_back({copy(name), copy(value)});
  }

  void on_header_impl(error_code&) override {
    head_done = true;
    chunked_body = Base::chunked();
    persistent = Base::keep_alive();
    if (const auto declared = Base::content_length()) length = *declared;
  }

  std::size_t on_body_impl(BeastText bytes, error_code&) override {
    body.append(bytes.data(), bytes.size());
    return bytes.size();
  }

  std::size_t on_chunk_body_impl(std::uint64_t, BeastText bytes, error_code& error) override {
    return on_body_impl(bytes, error);
  }

  void on_body_init_impl(const boost::optional<std::uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(std::uint64_t, BeastText, error_code&) override {}
  void on_finish_impl(error_code&) override {}
};

}  // namespace

HttpReader::HttpReader(Kind kind, std::size_t head_limit) {
  if (kind == Kind::request) {
    parser_ = std::make_unique<BeastParser<true>>(head_limit, false);
  } else {
    parser_ = std::make_unique<BeastParser<false>>(head_limit, kind == Kind::response_without_body);
  }
}

HttpReader::~HttpReader() = default;

bool HttpReader::take_head(std::string& input) {
  if (parser_->is_request && parser_->head.method.empty() && !input.empty()) {
    // Another protocol would never send the empty line that Beast waits for.
    if (input[0] < 'A' || input[0] > 'z') parser_->refuse(kBadRequest, Rule::malformed_request, "it is not HTTP");
  }
  parser_->feed(input);
  if (parser_->head_done) parser_->check_framing();
  return parser_->head_done;
}

std::string HttpReader::take_body(std::string& input) {
  if (!done()) parser_->feed(input);
  return std::exchange(parser_->body, {});
}

bool HttpReader::take_end() {
  return parser_->head_done && parser_->put_end();
}

Head& HttpReader::head() {
  return parser_->head;
}

bool HttpReader::done() const {
  return parser_->is_complete();
}

bool HttpReader::chunked() const {
  return parser_->chunked_body;
}

bool HttpReader::keep_alive() const {
  return parser_->persistent;
}

std::optional<std::uint64_t> HttpReader::content_length() const {
  return parser_->length;
}

bool same_name(std::string_view a, std::string_view b) {
  return boost::beast::iequals({a.data(), a.size()}, {b.data(), b.size()});
}

std::string plain_name(std::string_view name) {
  std::string plain = to_lower(name);
  std::ranges::replace(plain, '_', '-');
  return plain;
}

std::string Head::get(std::string_view name) const {
  const auto found = std::ranges::find_if(fields, [&](const Field& field) { return same_name(field.name, name); });
  return found == fields.end() ? "" : found->value;
}

std::size_t Head::count(std::string_view name) const {
  return static_cast<std::size_t>(
      std::ranges::count_if(fields, [&](const Field& field) { return same_name(field.name, name); }));
}

bool Head::has_token(std::string_view name, std::string_view token) const {
  const auto is_token = [&](const std::string& item) { return same_name(trim(item), token); };
  return std::ranges::any_of(fields, [&](const Field& field) {
    return same_name(field.name, name) && std::ranges::any_of(split(field.value, ','), is_token);
  });
}

void Head::remove(std::string_view name) {
  std::erase_if(fields, [&](const Field& field) { return same_name(field.name, name); });
}

void Head::set(std::string_view name, std::string value) {
  remove(name);
  fields.push_back({std::string(name), std::move(value)});
}

void Head::remove_hop_fields() {
  std::set<std::string> names(kHopFields.begin(), kHopFields.end());
  for (const Field& field : fields) {
    if (!same_name(field.name, "connection")) continue;
    for (const std::string& item : split(field.value, ',')) names.insert(to_lower(trim(item)));
  }
  std::erase_if(fields, [&](const Field& field) { return names.contains(to_lower(field.name)); });
}

std::string Head::serialise() const {
  std::size_t size = method.size() + target.size() + reason.size() + 32;
  for (const Field& field : fields) size += field.name.size() + field.value.size() + 4;
  std::string text;
  text.reserve(size);
  if (status == 0) {
    text.append(method).append(" ").append(target).append(" HTTP/1.1\r\n");
  } else {
    text.append("HTTP/1.1 ").append(std::to_string(status)).append(" ").append(reason).append("\r\n");
  }
  for (const Field& field : fields) text.append(field.name).append(": ").append(field.value).append("\r\n");
  text.append("\r\n");
  return text;
}

std::string as_chunk(std::string_view bytes) {
  return bytes.empty() ? "" : fmt::format("{:x}\r\n", bytes.size()).append(bytes).append("\r\n");
}

}  // namespace cordon::proxy
