#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "base/text.h"

namespace cordon::proxy {

inline constexpr const char* kFormType = "application/x-www-form-urlencoded";
inline constexpr const char* kJsonType = "application/json";
inline constexpr std::size_t kLargestTokenMessage = std::size_t{1} << 20;

// A JSON object or a form: an OAuth request or reply, or a store of tokens. It is always written afresh from what was
// parsed, so its next reader cannot understand it differently. A field is named by a dotted path.
class TokenMessage {
 public:
  // A form if `content_type` says so. Empty if it is malformed, nested past 32, or too large.
  static std::optional<TokenMessage> parse(std::string_view text, std::string_view content_type);

  std::string get(std::string_view path) const;  // of a string or a whole number; else empty
  void set(std::string_view path, const std::string& value);
  void clear(std::string_view path);  // to null, if it is there

  const char* content_type() const { return is_form_ ? kFormType : kJsonType; }
  std::string text() const;

 private:
  std::shared_ptr<nlohmann::ordered_json> fields_;  // copies share it
  bool is_form_ = false;
};

// Whether a GraphQL request only reads. Any doubt counts as no.
bool is_graphql_query(const TokenMessage& request);

}  // namespace cordon::proxy
