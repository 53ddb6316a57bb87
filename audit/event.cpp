#include "audit/event.h"

#include <algorithm>

#include "audit/encoding.h"
#include "audit/redact.h"

namespace cordon {
namespace {

struct ValueWriter {
  std::string& line;

  void operator()(const std::string& bytes) const { append_quoted(line, bytes); }
  void operator()(std::int64_t number) const { line += std::to_string(number); }
  void operator()(bool flag) const { line += flag ? "true" : "false"; }
  void operator()(const Event::Document& document) const { line += document.json; }
  void operator()(const Strings& list) const {
    line += '[';
    for (const std::string& bytes : list) append_quoted(&bytes == list.data() ? line : line += ',', bytes);
    line += ']';
  }
};

}  // namespace

Event::Event(std::string_view type) : type_(type) {
  constexpr std::size_t kUsualFields = 8;
  fields_.reserve(kUsualFields);
}

Event::Event(const Event&) = default;
Event::Event(Event&&) noexcept = default;
Event& Event::operator=(const Event&) = default;
Event& Event::operator=(Event&&) noexcept = default;
Event::~Event() = default;

Event& Event::text(std::string_view key, std::string_view bytes) {
  fields_.push_back({std::string(key), redact_text(bytes)});
  return *this;
}

Event& Event::number(std::string_view key, std::int64_t value) {
  fields_.push_back({std::string(key), value});
  return *this;
}

Event& Event::flag(std::string_view key, bool value) {
  fields_.push_back({std::string(key), value});
  return *this;
}

Event& Event::list(std::string_view key, const Strings& values) {
  Strings redacted;
  for (const std::string& value : values) redacted.push_back(redact_text(value));
  fields_.push_back({std::string(key), std::move(redacted)});
  return *this;
}

Event& Event::argv(std::string_view key, const Strings& arguments) {
  fields_.push_back({std::string(key), redact_argv(arguments)});
  return *this;
}

Event& Event::url(std::string_view key, std::string_view value) {
  fields_.push_back({std::string(key), redact_url(value)});
  return *this;
}

Event& Event::json(std::string_view key, std::string_view serialised) {
  Document document{serialised.empty() ? "null" : redact_text(serialised)};
  std::ranges::replace(document.json, '\n', ' ');
  fields_.push_back({std::string(key), std::move(document)});
  return *this;
}

Event& Event::remove(std::string_view key) {
  std::erase_if(fields_, [key](const Field& field) { return field.key == key; });
  return *this;
}

void Event::append_members(std::string& line) const {
  append_quoted(line += R"("type":)", type_);
  for (const Field& field : fields_) {
    append_quoted(line += ',', field.key);
    std::visit(ValueWriter{line += ':'}, field.value);
  }
}

}  // namespace cordon
