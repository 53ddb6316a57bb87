#include "base/text.h"

#include <algorithm>
#include <charconv>
#include <numeric>

namespace cordon {
namespace {

char32_t code_point(std::string_view character) {
  const auto lead = static_cast<unsigned char>(character[0]);
  if (character.size() == 1) return lead;
  char32_t value = lead & (0x7fU >> character.size());
  for (const char byte : character.substr(1)) value = (value << 6U) | (static_cast<unsigned char>(byte) & 0x3fU);
  return value;
}

bool moves_the_cursor(char32_t c) {
  return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x61c || c == 0x200e || c == 0x200f ||
         (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::string shift_range(std::string_view text, char first, char last, int by) {
  std::string result(text);
  for (char& c : result) {
    if (c >= first && c <= last) c = static_cast<char>(c + by);
  }
  return result;
}

}  // namespace

Strings split(std::string_view text, char separator) {
  Strings pieces;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (end > 0) pieces.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string join(const Strings& pieces, std::string_view separator) {
  std::string result;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) result += separator;
    result += piece;
  }
  return result;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string to_lower(std::string_view text) {
  return shift_range(text, 'A', 'Z', 'a' - 'A');
}

std::string to_upper(std::string_view text) {
  return shift_range(text, 'a', 'z', 'A' - 'a');
}

void append_hex(std::string& text, std::string_view bytes) {
  constexpr const char* kDigits = "0123456789abcdef";
  text.resize(text.size() + 2 * bytes.size());
  char* digit = text.data() + text.size() - 2 * bytes.size();
  for (const char c : bytes) {
    *digit++ = kDigits[static_cast<unsigned char>(c) >> 4U];
    *digit++ = kDigits[static_cast<unsigned char>(c) & 15U];
  }
}

std::string to_hex(std::string_view bytes) {
  std::string result;
  append_hex(result, bytes);
  return result;
}

bool contains(std::string_view text, std::string_view piece) {
  return text.find(piece) != std::string_view::npos;
}

std::optional<std::uint64_t> parse_unsigned(std::string_view text, int base) {
  std::uint64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::size_t utf8_length(std::string_view text) {
  if (text.empty()) return 0;
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (text.size() < length) return 0;
  for (std::size_t i = 1; i < length; ++i) {
    if ((static_cast<unsigned char>(text[i]) & 0xc0U) != 0x80) return 0;
  }
  const char32_t value = code_point(text.substr(0, length));
  const bool overlong = (length == 3 && value < 0x800) || (length == 4 && value < 0x10000);
  return overlong || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff) ? 0 : length;
}

bool is_utf8(std::string_view text) {
  while (const std::size_t length = utf8_length(text)) text.remove_prefix(length);
  return text.empty();
}

std::string printable(std::string_view bytes) {
  std::string result;
  while (!bytes.empty()) {
    const std::size_t length = utf8_length(bytes);
    const std::string_view character = bytes.substr(0, std::max<std::size_t>(length, 1));
    if (length > 0 && !moves_the_cursor(code_point(character))) {
      result += character;
    } else {
      for (std::size_t i = 0; i < character.size(); ++i) result += "\\x" + to_hex(character.substr(i, 1));
    }
    bytes.remove_prefix(character.size());
  }
  return result;
}

std::string shell_word(std::string_view bytes) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
  if (!bytes.empty() && bytes.find_first_not_of(kPlain) == std::string_view::npos) return std::string(bytes);
  const bool needs_escapes = printable(bytes) != bytes;
  std::string body;
  for (const char c : bytes) {
    if (c == '\'') {
      body += needs_escapes ? "\\'" : "'\\''";
    } else if (c == '\\' && needs_escapes) {
      body += "\\\\";
    } else {
      body += c;
    }
  }
  return (needs_escapes ? "$'" : "'") + printable(body) + "'";
}

std::string shell_line(const Strings& argv) {
  Strings words;
  for (const std::string& argument : argv) words.push_back(shell_word(argument));
  return join(words, " ");
}

std::optional<std::string> nearest(std::string_view word, const Strings& candidates) {
  constexpr std::size_t kLongestWord = 100;
  if (word.size() > kLongestWord) return std::nullopt;
  std::optional<std::string> best;
  // Any two words of two letters are that close.
  std::size_t best_distance = word.size() <= 2 ? 1 : std::max<std::size_t>(2, word.size() / 3) + 1;
  for (const std::string& candidate : candidates) {
    const std::size_t distance = edit_distance(word, candidate);
    if (distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return std::to_string(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

}  // namespace cordon
