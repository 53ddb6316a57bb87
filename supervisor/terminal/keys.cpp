#include "supervisor/terminal/keys.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"

namespace cordon {
namespace {

// Each as a plain terminal sends it, then under the kitty keyboard protocol and xterm's modifyOtherKeys.
constexpr std::array<std::string_view, 5> kPrefixKey{"\x1d", "\x1b[93;5u", "\x1b[93;5:1u", "\x1b[93;133u",
                                                     "\x1b[27;5;93~"};
constexpr std::array<std::string_view, 4> kLetterD{"d", "\x1b[100u", "\x1b[100;1u", "\x1b[100;;100u"};
constexpr std::size_t kLongestAnswer = 16;
constexpr char kInterrupt = '\x03';

bool is_one_of(const auto& spellings, std::string_view key) {
  return std::ranges::count(spellings, key) > 0;
}

}  // namespace

DetachKey::Result DetachKey::filter(std::string_view input) {
  Result result;
  const EscapeScanner::OnPiece on_piece = [&](std::string_view bytes, bool is_sequence) {
    if (is_sequence) return take(bytes, result);
    for (std::size_t i = 0; i < bytes.size(); ++i) take(bytes.substr(i, 1), result);
  };
  // Nothing is kept for the next read, or the Escape key would lag.
  EscapeScanner scanner;
  scanner.feed(input, on_piece);
  scanner.flush(on_piece);
  return result;
}

void DetachKey::take(std::string_view key, Result& result) {
  if (result.detach) return;
  const bool is_release = key.ends_with(":3u");
  if (held_.empty() || is_release) {
    (is_one_of(kPrefixKey, key) ? held_ : result.passed) += key;
    return;
  }
  const std::string prefix = std::exchange(held_, "");
  result.detach = is_one_of(kLetterD, key);
  if (!result.detach) result.passed += is_one_of(kPrefixKey, key) ? prefix : prefix + std::string(key);
}

AnswerLine::Result AnswerLine::feed(std::string_view input, bool listening) {
  Result result;
  if (listening && input.find(kInterrupt) != std::string_view::npos) return {"^C", {kInterrupt}, ""};
  scanner_.feed(input, [&](std::string_view bytes, bool is_sequence) {
    if (!listening) return;
    if (is_sequence) result.passed += bytes;
    for (const char key : is_sequence ? "" : bytes) take(key, result);
  });
  if (!listening) result.passed = input;
  return result;
}

void AnswerLine::take(char key, Result& result) {
  // Ctrl-Z would stop only part of the job, since a process that waits for an answer cannot be stopped.
  if (result.line || key == '\x1a') return;
  if (key == '\r' || key == '\n' || key == '\x04') {
    result.line = key == '\x04' ? "" : line_;
    line_.clear();
  } else if (key == '\x7f' || key == '\b' || key == '\x15') {
    for (std::size_t count = key == '\x15' ? line_.size() : 1; count > 0 && !line_.empty(); --count) {
      line_.pop_back();
      result.echo += "\b \b";
    }
  } else if (line_.size() < kLongestAnswer) {
    line_ += key >= ' ' && key <= '~' ? key : '?';
    result.echo += line_.back();
  }
}

std::string typed_text(std::string_view input) {
  std::string text;
  EscapeScanner().feed(input, [&](std::string_view bytes, bool is_sequence) { text += is_sequence ? "" : bytes; });
  std::ranges::replace(text, '\r', '\n');
  return text;
}

}  // namespace cordon
