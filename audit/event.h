#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/text.h"

namespace cordon {

// One entry of a run's record, built field by field. Values are bytes; secrets are redacted on the way in.
// The type is an open name: whoever makes an event gives it, and a reader passes over one that it does not know.
class Event {
 public:
  // A document that another layer made, and that is written as it is.
  struct Document {
    std::string json;
    auto operator<=>(const Document&) const = default;
  };
  struct Field {
    std::string key;
    std::variant<std::string, std::int64_t, bool, Strings, Document> value;
  };

  explicit Event(std::string_view type);
  // Out of line, so that the code for the variant is compiled once.
  Event(const Event& other);
  Event(Event&& other) noexcept;
  Event& operator=(const Event& other);
  Event& operator=(Event&& other) noexcept;
  ~Event();

  Event& text(std::string_view key, std::string_view bytes);
  Event& number(std::string_view key, std::int64_t value);
  Event& flag(std::string_view key, bool value);
  Event& list(std::string_view key, const Strings& values);
  Event& argv(std::string_view key, const Strings& arguments);
  Event& url(std::string_view key, std::string_view value);
  Event& json(std::string_view key, std::string_view serialised);  // null if empty
  Event& remove(std::string_view key);

  const std::string& type() const { return type_; }
  const std::vector<Field>& fields() const { return fields_; }

  // Null if there is no such field, or it has another type.
  template <typename T>
  const T* find(std::string_view key) const {
    for (const Field& field : fields_) {
      if (field.key == key) return std::get_if<T>(&field.value);
    }
    return nullptr;
  }

  // Adds "type":TYPE, then ,"key":value for each field, to a JSON object that is being written.
  void append_members(std::string& line) const;

 private:
  std::string type_;
  std::vector<Field> fields_;
};

class EventSink {
 public:
  virtual ~EventSink() = default;

  // Thread-safe and never throws. Callers may be confined by Landlock, so it opens no file on their thread.
  virtual void record(const Event& event) = 0;
};

}  // namespace cordon
