#include "supervisor/terminal/escapes.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "base/text.h"

namespace cordon {
namespace {

constexpr char kEscape = '\x1b';
constexpr std::string_view kControlIntroducer = "\x1b[";
constexpr std::size_t kDeepestKeyboardStack = 16;

constexpr std::array<std::uint64_t, 3> kAlternateScreens{47, 1047, 1049};
// Line wrap and the cursor.
constexpr std::array<std::uint64_t, 2> kUsuallyOn{7, 25};
// Cursor keys, origin, the mouse, focus reports, bracketed paste, held updates, and reports of theme and size.
constexpr std::array<std::uint64_t, 15> kUsuallyOff{1,    6,    9,    1000, 1002, 1003, 1004, 1005,
                                                    1006, 1015, 1016, 2004, 2026, 2031, 2048};

struct Query {
  std::string_view question;
  std::string_view reply;
};
constexpr std::array<Query, 6> kQueries{{{"\x1b[6n", "\x1b[1;1R"},
                                         {"\x1b[?6n", "\x1b[?1;1R"},
                                         {"\x1b[5n", "\x1b[0n"},
                                         {"\x1b[c", "\x1b[?62c"},
                                         {"\x1b[0c", "\x1b[?62c"},
                                         {"\x1b[>c", "\x1b[>1;0;0c"}}};

bool is_among(const auto& modes, std::uint64_t mode) {
  return std::ranges::count(modes, mode) > 0;
}

std::string set_mode(std::uint64_t mode, bool to_default) {
  return fmt::format("\x1b[?{}{}", mode, is_among(kUsuallyOn, mode) == to_default ? 'h' : 'l');
}

bool sets_colours(std::string_view sequence) {
  return (sequence.starts_with("\x1b]4;") || sequence.starts_with("\x1b]10;") || sequence.starts_with("\x1b]11;")) &&
         sequence.find_first_of("#:abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ") != std::string_view::npos;
}

// How many bytes at the end may be the start of a character that has yet to arrive whole.
std::size_t broken_tail(std::string_view text) {
  for (std::size_t length = 1; length <= std::min<std::size_t>(3, text.size()); ++length) {
    const std::string_view tail = text.substr(text.size() - length);
    if (static_cast<unsigned char>(tail[0]) >= 0xc0) return utf8_length(tail) == 0 ? length : 0;
  }
  return 0;
}

}  // namespace

void EscapeScanner::feed(std::string_view bytes, const OnPiece& on_piece) {
  while (!bytes.empty()) {
    const std::size_t text = state_ == State::text ? std::min(bytes.find(kEscape), bytes.size()) : 0;
    if (text > 0) {
      on_piece(bytes.substr(0, text), false);
    } else {
      step(bytes[0], on_piece);
    }
    bytes.remove_prefix(std::max<std::size_t>(text, 1));
  }
}

void EscapeScanner::flush(const OnPiece& on_piece) {
  if (!sequence_.empty()) on_piece(sequence_, true);
  sequence_.clear();
  state_ = State::text;
}

EscapeScanner::State EscapeScanner::state_after(char byte) const {
  const bool in_string = state_ == State::command_string || state_ == State::string;
  if (byte == kEscape) return in_string ? State::string_escape : State::escape;
  if (byte == '\x18' || byte == '\x1a') return State::text;
  if (in_string) return state_ == State::command_string && byte == '\a' ? State::text : state_;
  if (state_ == State::control) return byte >= '@' && byte <= '~' ? State::text : state_;
  if (byte >= ' ' && byte <= '/') return State::intermediate;
  if (state_ == State::intermediate) return State::text;
  if (byte == '[') return State::control;
  if (byte == ']') return State::command_string;
  return contains("PX^_", {&byte, 1}) ? State::string : State::text;
}

void EscapeScanner::step(char byte, const OnPiece& on_piece) {
  if (state_ == State::string_escape && byte != '\\') {
    // That escape did not end the string: it began the next sequence.
    sequence_.pop_back();
    flush(on_piece);
    sequence_ = kEscape;
    state_ = State::escape;
  }
  const State next = state_after(byte);
  if (next == State::escape || sequence_.size() >= kLongestSequence) flush(on_piece);
  sequence_ += byte;
  state_ = next;
  if (next == State::text) flush(on_piece);
}

std::vector<std::string> ScreenModes::observe(std::string_view output) {
  std::vector<std::string> replies;
  scanner_.feed(output, [&](std::string_view bytes, bool is_sequence) {
    if (!is_sequence) return;
    const auto* query = std::ranges::find(kQueries, bytes, &Query::question);
    if (query != kQueries.end()) replies.emplace_back(query->reply);
    if (bytes == "\x1b=" || bytes == "\x1b>") application_keypad_ = bytes[1] == '=';
    recoloured_ = recoloured_ || sets_colours(bytes);
    if (bytes.size() > 3 && bytes.starts_with(kControlIntroducer))
      observe_control(bytes.substr(2, bytes.size() - 3), bytes.back());
  });
  return replies;
}

void ScreenModes::observe_control(std::string_view parameters, char final_byte) {
  const char marker = parameters[0];
  if (marker < '<' || marker > '?') return;
  std::vector<std::uint64_t> numbers;
  for (const std::string& word : split(parameters.substr(1), ';')) numbers.push_back(parse_unsigned(word).value_or(0));
  const auto number = [&](std::size_t i, std::uint64_t usual) { return i < numbers.size() ? numbers[i] : usual; };
  if (marker == '?' && (final_byte == 'h' || final_byte == 'l')) {
    for (const std::uint64_t mode : numbers) {
      if (!is_among(kUsuallyOn, mode) && !is_among(kUsuallyOff, mode) && !is_among(kAlternateScreens, mode)) continue;
      changed_.erase(mode);
      if ((final_byte == 'h') != is_among(kUsuallyOn, mode)) changed_.insert(mode);
    }
  } else if (marker == '>' && final_byte == 'm' && number(0, 4) == 4) {
    modify_other_keys_ = number(1, 0) & 3U;
  } else if (marker == '>' && final_byte == 'u' && keyboard_flags_.size() < kDeepestKeyboardStack) {
    keyboard_flags_.push_back(number(0, 0) & 31U);
  } else if (marker == '<' && final_byte == 'u') {
    keyboard_flags_.resize(keyboard_flags_.size() - std::min<std::uint64_t>(number(0, 1), keyboard_flags_.size()));
  }
}

bool ScreenModes::on_alternate_screen() const {
  return std::ranges::any_of(kAlternateScreens, [this](std::uint64_t mode) { return changed_.contains(mode); });
}

std::string ScreenModes::undo() const {
  std::string text = scanner_.unfinished().empty() ? "" : "\x18";
  // Each screen has a keyboard stack of its own, so it is emptied on both sides of the switch.
  const std::string pop = keyboard_flags_.empty() ? "" : fmt::format("\x1b[<{}u", keyboard_flags_.size());
  if (on_alternate_screen()) text += pop + "\x1b[r";
  for (const std::uint64_t mode : changed_) text += set_mode(mode, true);
  text += pop;
  if (modify_other_keys_ != 0) text += "\x1b[>4m";
  if (application_keypad_) text += "\x1b>";
  if (recoloured_) text += "\x1b]104\x1b\\\x1b]110\x1b\\\x1b]111\x1b\\";
  return text.empty() ? text : text + "\x1b[m";
}

std::string ScreenModes::redo() const {
  std::string text;
  for (const std::uint64_t mode : changed_) text += set_mode(mode, false);
  for (const std::uint64_t flags : keyboard_flags_) text += fmt::format("\x1b[>{}u", flags);
  if (modify_other_keys_ != 0) text += fmt::format("\x1b[>4;{}m", modify_other_keys_);
  if (application_keypad_) text += "\x1b=";
  return text + scanner_.unfinished();
}

bool is_terminal_reply(std::string_view sequence) {
  return sequence.size() > 3 && sequence.starts_with(kControlIntroducer) &&
         contains("Rcn", sequence.substr(sequence.size() - 1));
}

std::string_view last_lines(std::string_view text, std::size_t count) {
  std::size_t start = text.size();
  for (; start > 0 && count > 0; --count) {
    --start;
    while (start > 0 && text[start - 1] != '\n') --start;
  }
  return text.substr(start);
}

std::string PlainText::convert(std::string_view output) {
  std::string result;
  scanner_.feed(output, [&](std::string_view bytes, bool is_sequence) {
    if (!is_sequence) return add(bytes, result);
    if (!bytes.starts_with(kControlIntroducer)) return;
    // Full-screen programs move the cursor in place of spaces and line ends.
    if (bytes.back() == 'H') add("\r", result);
    if ((bytes.back() == 'C' || bytes.back() == 'G') && !line_is_empty_ && !returned_) add(" ", result);
  });
  return result;
}

void PlainText::add(std::string_view text, std::string& result) {
  const std::string joined = std::exchange(broken_character_, "").append(text);
  std::string_view rest = joined;
  broken_character_ = rest.substr(rest.size() - broken_tail(rest));
  rest.remove_suffix(broken_character_.size());
  while (!rest.empty()) {
    const std::size_t length = std::max<std::size_t>(std::min(rest.find_first_of("\r\n\t\a\x0f"), rest.size()), 1);
    const std::string_view piece = rest.substr(0, length);
    rest.remove_prefix(length);
    if (piece == "\a" || piece == "\x0f") continue;
    if (piece == "\r") {
      returned_ = true;
      continue;
    }
    // What would have overwritten a line follows it.
    if (std::exchange(returned_, false) && piece != "\n" && !line_is_empty_) result += '\n';
    result += piece == "\n" || piece == "\t" ? std::string(piece) : printable(piece);
    line_is_empty_ = piece == "\n";
  }
}

}  // namespace cordon
