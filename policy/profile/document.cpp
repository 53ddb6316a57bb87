#include "policy/profile/document.h"

#include <endian.h>

#include <algorithm>
#include <cstring>
#include <locale>
#include <map>
#include <span>
#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace cordon {
namespace {

using Json = nlohmann::json;

// By the standard facet: iconv has UTF-16 only in a module that small systems leave out.
// A lone surrogate comes out as a byte that the JSON parser refuses.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::u16string units(bytes.size() / 2, u'\0');
  std::memcpy(units.data(), bytes.data(), units.size() * 2);
  for (char16_t& unit : units) unit = big_endian ? be16toh(unit) : le16toh(unit);
  const auto& facet = std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(std::locale::classic());
  std::u8string text(units.size() * 3, u8'\xFF');
  const char16_t* from = units.data();
  const char16_t* end = from + units.size();
  char8_t* to = text.data();
  for (std::mbstate_t state{}; from != end; ++from, ++to) {
    facet.out(state, from, end, from, to, text.data() + text.size(), to);
    if (from == end) break;
  }
  return {text.data(), to};
}

// The length of the comment, no-break space or end-of-file mark that starts `rest`, or 0.
std::size_t filler_length(std::string_view rest) {
  if (rest.starts_with("//")) return std::min(rest.find_first_of("\r\n"), rest.size());
  if (rest.starts_with("/*")) {
    const std::size_t end = rest.find("*/", 2);
    return end == std::string_view::npos ? 0 : end + 2;
  }
  if (rest.starts_with("\xC2\xA0")) return 2;
  return rest == "\x1A" ? 1 : 0;
}

// Overwrites comments and trailing commas with spaces, so that offsets and lines stay as they were.
void blank_extensions(std::string& text) {
  std::size_t comma = std::string::npos;
  char previous = '[';
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == ' ' || c == '\n' || c == '\t' || c == '\r') continue;
    if (const std::size_t length = filler_length(std::string_view(text).substr(at)); length > 0) {
      const auto first = text.begin() + static_cast<std::ptrdiff_t>(at);
      std::replace_if(first, first + static_cast<std::ptrdiff_t>(length), [](char b) { return b != '\n'; }, ' ');
      continue;
    }
    if (c == '/') return;              // the parser stops here
    if (c == '\0') text[at] = '\x01';  // or it would take this for the end
    if ((c == ']' || c == '}') && comma != std::string::npos) text[comma] = ' ';
    comma = c == ',' && previous != '[' && previous != '{' ? at : std::string::npos;
    previous = c;
    if (c != '"') continue;
    for (++at; at < text.size() && text[at] != '"'; ++at) {
      if (text[at] == '\\') ++at;
    }
  }
}

struct Position {
  unsigned line = 1;
  unsigned token_line = 1;  // of the last character that is not white space
};

// Tells the builder how far the parser has read, which the library's events do not.
class CountingIterator {
 public:
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  CountingIterator(const char* at, Position& position) : at_(at), position_(&position) {}
  reference operator*() const { return *at_; }
  bool operator==(const CountingIterator& other) const { return at_ == other.at_; }
  CountingIterator& operator++() {
    if (*at_ == '\n') ++position_->line;
    if (static_cast<unsigned char>(*at_) > ' ') position_->token_line = position_->line;
    ++at_;
    return *this;
  }

 private:
  const char* at_;
  Position* position_;
};

std::string syntax_remedy(const std::string& message, const std::string& token) {
  if (contains(message, "UTF-8")) return "save the file as UTF-8";
  if (contains(message, "backslash")) return "write a backslash as \\\\";
  if (token.ends_with('\'') || token.ends_with('\xE2')) return "put text in straight double quotes";
  if (token.ends_with('`')) return "remove the ``` lines around the JSON";
  if (token.ends_with('#')) return "start a comment with //";
  if (contains(message, "end of input")) return "the file must hold one whole JSON object";
  return "look for a missing comma, quote or bracket here or on the line before";
}

class Builder {
 public:
  Builder(const std::shared_ptr<const Source>& source, const Position& position)
      : source_(source), position_(position) {}

  Node root;

  bool null() { return add(Node::Kind::null, ""); }
  bool boolean(bool value) { return add(Node::Kind::boolean, value ? "true" : "false"); }
  bool number_integer(std::int64_t value) { return add(Node::Kind::number, std::to_string(value)); }
  bool number_unsigned(std::uint64_t value) { return add(Node::Kind::number, std::to_string(value)); }
  bool number_float(double value, const std::string&) { return add(Node::Kind::number, fmt::format("{}", value)); }
  bool string(std::string& value) { return add(Node::Kind::text, without_nul(value)); }
  static bool binary(Json::binary_t&) { return false; }
  bool start_object(std::size_t) { return open(Node::Kind::object); }
  bool start_array(std::size_t) { return open(Node::Kind::list); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    const Node& object = *open_.back();
    if (const auto first = std::ranges::find(object.items, name, &Node::key); first != object.items.end()) {
      throw here().error(fmt::format("the key \"{}\" is already on line {}", name, first->line), "keep one of the two");
    }
    if (object.items.size() == kMaxObjectKeys) {
      throw here().error(fmt::format("an object has more than {} keys", kMaxObjectKeys), "use fewer");
    }
    key_ = without_nul(name);
    key_line_ = position_.token_line;
    return true;
  }

  bool parse_error(std::size_t, const std::string& token, const Json::exception& failure) {
    std::string message = failure.what();
    if (const std::size_t dash = message.find(" - "); dash != std::string::npos) message.erase(0, dash + 3);
    if (contains(message, "an empty input")) message = "unexpected end of input";
    constexpr std::size_t kLongest = 160;
    throw here().error("not valid JSON: " + message.substr(0, std::min(kLongest, message.find("; last read"))),
                       syntax_remedy(message, token));
  }

 private:
  Node here() const { return {.line = position_.token_line, .source = source_}; }

  const std::string& without_nul(const std::string& text) const {
    if (text.find('\0') != std::string::npos) throw here().error("a string holds a NUL character", "remove it");
    return text;
  }

  bool add(Node::Kind kind, const std::string& text) {
    last_ = open_.empty() ? &root : &open_.back()->items.emplace_back();
    last_->kind = kind;
    last_->text = text;
    last_->source = source_;
    last_->line = key_line_ != 0 ? key_line_ : position_.token_line;
    last_->key = std::exchange(key_, "");
    key_line_ = 0;
    return true;
  }

  bool open(Node::Kind kind) {
    if (open_.size() == kMaxDocumentDepth) {
      throw here().error(fmt::format("values are nested more than {} deep", kMaxDocumentDepth), "flatten the file");
    }
    add(kind, "");
    open_.push_back(last_);
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  const std::shared_ptr<const Source>& source_;
  const Position& position_;
  std::vector<Node*> open_;
  Node* last_ = nullptr;
  std::string key_;
  unsigned key_line_ = 0;
};

void merge_lists(Node& base, Node& later) {
  // The later list is the one that is indexed, since many short ones are merged into one long one.
  std::map<std::string_view, bool> held;
  for (const Node& item : later.items) held.emplace(item.text, false);
  for (const Node& item : later.merge == Merge::combine ? std::span(base.items) : std::span<Node>()) {
    if (const auto found = held.find(item.text); found != held.end()) found->second = !item.text.empty();
  }
  std::vector<Node*> added;
  for (Node& item : later.items) {
    if (!held.at(item.text)) added.push_back(&item);
  }
  for (Node* item : added) base.items.push_back(std::move(*item));
}

}  // namespace

const Node& Node::operator[](std::string_view name) const {
  static const Node absent;
  if (kind != Kind::object) return absent;
  const auto found = std::ranges::find(items, name, &Node::key);
  return found == items.end() ? absent : *found;
}

Error Node::error(const std::string& cause, const std::string& remedy, const std::string& code) const {
  const std::string prefix = source->is_config ? "config-" : "profile-";
  return {prefix + (code.empty() ? "invalid" : code), fmt::format("{}:{}: {}", source->file, line, cause), remedy};
}

std::string decode_text(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE")) return from_utf16(bytes.substr(2), false);
  if (bytes.starts_with("\xFE\xFF")) return from_utf16(bytes.substr(2), true);
  if (bytes.size() >= 2 && (bytes[0] == '\0') != (bytes[1] == '\0')) return from_utf16(bytes, bytes[0] == '\0');
  return std::string(bytes.starts_with("\xEF\xBB\xBF") ? bytes.substr(3) : bytes);
}

Node parse_document(std::string_view bytes, const std::shared_ptr<const Source>& source) {
  if (bytes.size() > kMaxDocumentBytes) {
    throw Node{.line = 1, .source = source}.error("the file is larger than 1 MiB", "use a smaller file", "too-large");
  }
  std::string text = decode_text(bytes);
  if (!contains(text, "\n")) std::ranges::replace(text, '\r', '\n');
  blank_extensions(text);
  Position position;
  Builder builder(source, position);
  Json::sax_parse(CountingIterator(text.data(), position), CountingIterator(text.data() + text.size(), position),
                  &builder);
  return std::move(builder.root);
}

void merge_into(Node& base, Node later) {
  const bool combines = base.kind == later.kind && later.merge != Merge::replace;
  if (combines && later.kind == Node::Kind::list) {
    merge_lists(base, later);
  } else if (combines && later.kind == Node::Kind::object) {
    for (Node& member : later.items) {
      const auto found = std::ranges::find(base.items, member.key, &Node::key);
      if (found == base.items.end()) {
        base.items.push_back(std::move(member));
      } else {
        merge_into(*found, std::move(member));
      }
    }
  } else {
    base = std::move(later);
  }
}

}  // namespace cordon
