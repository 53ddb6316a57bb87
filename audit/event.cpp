#include "audit/event.h"

#include <algorithm>

#include "audit/encoding.h"
#include "audit/redact.h"

namespace cordon {
namespace {

// Returns `fields`, for the value to be added.
std::string& add_key(std::string& fields, std::string_view key) {
  append_quoted(fields += ',', key);
  return fields += ':';
}

std::string quote_list(Strings values) {
  for (std::string& value : values) value = quote_bytes(value);
  return "[" + join(values, ",") + "]";
}

}  // namespace

Event::Event(std::string_view type) : type_(type) {
  constexpr std::size_t kUsualLength = 256;
  fields_.reserve(kUsualLength);
}

Event& Event::text(std::string_view key, std::string_view bytes) {
  append_quoted(add_key(fields_, key), redact_text(bytes));
  return *this;
}

Event& Event::number(std::string_view key, std::int64_t value) {
  add_key(fields_, key) += std::to_string(value);
  return *this;
}

Event& Event::flag(std::string_view key, bool value) {
  add_key(fields_, key) += value ? "true" : "false";
  return *this;
}

Event& Event::list(std::string_view key, const Strings& values) {
  Strings redacted;
  for (const std::string& value : values) redacted.push_back(redact_text(value));
  add_key(fields_, key) += quote_list(std::move(redacted));
  return *this;
}

Event& Event::argv(std::string_view key, const Strings& arguments) {
  add_key(fields_, key) += quote_list(redact_argv(arguments));
  return *this;
}

Event& Event::url(std::string_view key, std::string_view value) {
  append_quoted(add_key(fields_, key), redact_url(value));
  return *this;
}

Event& Event::json(std::string_view key, std::string_view serialised) {
  std::string value = serialised.empty() ? "null" : redact_text(serialised);
  std::ranges::replace(value, '\n', ' ');
  add_key(fields_, key) += value;
  return *this;
}

}  // namespace cordon
