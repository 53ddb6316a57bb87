// Event by event, so that anchors, tags and styles stay, and no alias is ever expanded.
#include <yaml.h>

#include <memory>
#include <new>
#include <utility>

#include "policy/formats/dialects.h"

namespace cordon {
namespace {

constexpr std::size_t kDeepest = 64;

struct FreeEvent {
  void operator()(yaml_event_t* event) const {
    yaml_event_delete(event);
    delete event;
  }
};
using Event = std::unique_ptr<yaml_event_t, FreeEvent>;

std::string scalar_text(const Event& event) {
  return {reinterpret_cast<const char*>(event->data.scalar.value), event->data.scalar.length};
}

Event scalar_like(const Event& model, std::string text) {
  const auto& scalar = model->data.scalar;
  const bool is_number = scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                         scalar_text(model).find_first_not_of("0123456789") == std::string::npos;
  if (is_number) text = "0";
  Event event(new yaml_event_t{});
  if (yaml_scalar_event_initialize(event.get(), scalar.anchor, nullptr, reinterpret_cast<yaml_char_t*>(text.data()),
                                   static_cast<int>(text.size()), 1, 1, scalar.style) == 0) {
    refuse_syntax("YAML", model->start_mark.line + 1);
  }
  return event;
}

class YamlRewriter {
 public:
  YamlRewriter(std::string_view text, const FieldEditor& edit) : edit_(edit) {
    if (yaml_parser_initialize(&parser_) == 0 || yaml_emitter_initialize(&emitter_) == 0) throw std::bad_alloc();
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text.data()), text.size());
    yaml_emitter_set_unicode(&emitter_, 1);
    yaml_emitter_set_width(&emitter_, -1);
    const auto write = [](void* out, unsigned char* bytes, std::size_t size) {
      static_cast<std::string*>(out)->append(reinterpret_cast<const char*>(bytes), size);
      return 1;
    };
    yaml_emitter_set_output(&emitter_, write, &out_);
  }
  YamlRewriter(const YamlRewriter&) = delete;
  YamlRewriter& operator=(const YamlRewriter&) = delete;
  ~YamlRewriter() {
    yaml_parser_delete(&parser_);
    yaml_emitter_delete(&emitter_);
  }

  std::string run() {
    for (bool more = true; more;) {
      Event event = next();
      more = event->type != YAML_STREAM_END_EVENT;
      rewrite(std::move(event), "", nullptr, 0);
    }
    return std::move(out_);
  }

 private:
  Event next() {
    Event event(new yaml_event_t{});
    if (yaml_parser_parse(&parser_, event.get()) == 0) refuse_syntax("YAML", parser_.problem_mark.line + 1);
    return event;
  }

  // The emitter frees what the event holds, even if it fails.
  void emit(Event event) {
    if (!event) return;
    yaml_event_t taken = std::exchange(*event, {});
    if (yaml_emitter_emit(&emitter_, &taken) == 0) refuse_syntax("YAML", parser_.mark.line + 1);
  }

  // `name` is the value's key in a mapping, which goes if the value does.
  void rewrite(Event event, const std::string& key, Event name, std::size_t depth) {
    if (depth > kDeepest) refuse_syntax("YAML", event->start_mark.line + 1);
    const yaml_event_type_t type = event->type;
    if (type == YAML_SCALAR_EVENT) {
      // The emitter quotes some text, such as emoji, and would then add a tag.
      auto& scalar = event->data.scalar;
      if (scalar.plain_implicit != 0 && scalar.length > 0) scalar.quoted_implicit = 1;
      Field field{key, scalar_text(event)};
      edit_(field);
      if (field.dropped && name && event->data.scalar.anchor == nullptr) return;
      if (field.dropped || field.value != scalar_text(event))
        event = scalar_like(event, field.dropped ? "" : field.value);
    }
    emit(std::move(name));
    emit(std::move(event));
    if (type != YAML_MAPPING_START_EVENT && type != YAML_SEQUENCE_START_EVENT) return;
    for (std::size_t index = 0;; ++index) {
      Event item = next();
      if (item->type == YAML_MAPPING_END_EVENT || item->type == YAML_SEQUENCE_END_EVENT) return emit(std::move(item));
      if (type == YAML_SEQUENCE_START_EVENT) {
        rewrite(std::move(item), child_key(key, std::to_string(index)), nullptr, depth + 1);
      } else if (item->type == YAML_SCALAR_EVENT) {
        const std::string inner = child_key(key, scalar_text(item));
        rewrite(next(), inner, std::move(item), depth + 1);
      } else {
        rewrite(std::move(item), key, nullptr, depth + 1);
        rewrite(next(), key, nullptr, depth + 1);
      }
    }
  }

  const FieldEditor& edit_;
  yaml_parser_t parser_{};
  yaml_emitter_t emitter_{};
  std::string out_;
};

}  // namespace

std::string rewrite_yaml(std::string_view text, const FieldEditor& edit) {
  return text.empty() ? "" : YamlRewriter(text, edit).run();
}

}  // namespace cordon
