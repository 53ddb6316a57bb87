#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace cordon {

// Splits what passes to or from a terminal into text and ECMA-48 sequences. No byte is lost or reordered.
class EscapeScanner {
 public:
  static constexpr std::size_t kLongestSequence = 4096;  // a longer one is passed on in pieces
  using OnPiece = std::function<void(std::string_view bytes, bool is_sequence)>;

  void feed(std::string_view bytes, const OnPiece& on_piece);
  // Gives up waiting for the end of a sequence.
  void flush(const OnPiece& on_piece);
  const std::string& unfinished() const { return sequence_; }

 private:
  enum class State : std::uint8_t { text, escape, intermediate, control, command_string, string, string_escape };

  void step(char byte, const OnPiece& on_piece);
  State state_after(char byte) const;

  State state_ = State::text;
  std::string sequence_;
};

// Follows the modes that a program's output sets, so that the terminal can be lent to another and handed back.
class ScreenModes {
 public:
  // Returns what a plain terminal would reply to the queries among `output`, one string for each.
  std::vector<std::string> observe(std::string_view output);

  bool on_alternate_screen() const;
  // Back to the defaults; empty if the program changed none.
  std::string undo() const;
  // From the defaults to the program's modes, ending with any sequence that its output broke off in.
  std::string redo() const;

 private:
  void observe_control(std::string_view parameters, char final_byte);

  EscapeScanner scanner_;
  std::set<std::uint64_t> changed_;  // DEC private modes that are not at their default
  std::vector<std::uint64_t> keyboard_flags_;
  std::uint64_t modify_other_keys_ = 0;
  bool application_keypad_ = false;
  bool recoloured_ = false;
};

// Whether a sequence from the terminal answers one of the queries that ScreenModes knows.
bool is_terminal_reply(std::string_view sequence);

// The end of `text` that holds `count` lines. An unfinished last line is one of them.
std::string_view last_lines(std::string_view text, std::size_t count);

// Turns a program's output into lines that are safe to print.
class PlainText {
 public:
  std::string convert(std::string_view output);

 private:
  void add(std::string_view text, std::string& result);

  EscapeScanner scanner_;
  std::string broken_character_;
  bool line_is_empty_ = true;
  bool returned_ = false;
};

}  // namespace cordon
