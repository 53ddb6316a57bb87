#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/poller.h"
#include "supervisor/terminal/keys.h"
#include "supervisor/terminal/user_terminal.h"

namespace cordon {

struct Prompt {
  std::string question;
  std::string invitation;  // shown once typing counts
  // Unless this closes the prompt, the invitation is repeated.
  std::function<void(const std::string& line)> on_line;
};

// The command's pseudo-terminal, relayed to a person's terminal whenever there is one. Used on one thread.
class Console {
 public:
  // For a run that stays on this terminal.
  explicit Console(Fd terminal);
  // For a detached run. `on_output` sees all that the command prints.
  Console(const winsize& size, std::function<void(std::string_view)> on_output);

  // Puts the pseudo-terminal in place of the person's among the command's streams; if detached, in place of all.
  void connect(ProcessState& process, KeeperOptions& keeper) const;

  // Makes the terminal raw if this job has come to the foreground.
  void take_foreground();
  // Does what is due, and says what to wait for.
  void add_to(Poller& poller);
  void follow_size();
  // Whether Ctrl-C, or Ctrl-Z, has been typed since the last call.
  bool take_interrupt() { return std::exchange(interrupted_, false); }
  bool take_suspend_key() { return std::exchange(suspend_key_, false); }

  // Around a stop of this process.
  void suspend();
  void resume();

  void attach(Fd terminal);
  void detach();
  bool has_terminal() const { return terminal_.has_value(); }

  bool can_prompt() const { return terminal_ && terminal_->is_raw() && !dialogue_; }
  bool is_prompting() const { return dialogue_.has_value(); }
  // Until the prompt is closed, the command's output is held back and keys are kept from it.
  void open_prompt(Prompt prompt);
  void close_prompt(const std::string& last_words);

  // When the command has ended: shows the rest of its output and then `last_words`, and lets the terminal go.
  void finish(const std::string& last_words);

 private:
  struct Dialogue {
    Prompt prompt;
    bool on_own_screen = false;
    bool listening = false;
    AnswerLine line;
  };

  void open_pseudo_terminal(const winsize& size);
  void watch_terminal(Poller& poller);
  void poll_dialogue(Poller& poller);
  bool read_command();
  void add_output(std::string_view output);
  void show_held_output();
  void write_command();
  void read_terminal();
  void take_keys(std::string_view keys);
  void take_answer(std::string_view keys);
  void write_terminal();
  void flush_terminal();
  void lose_terminal();
  bool draws_for_itself() const;
  void ask_for_redraw();
  std::string unread_input();
  std::string await_late_replies();

  const bool detached_;
  std::function<void(std::string_view)> on_output_;
  Fd master_;
  Fd slave_;
  std::optional<UserTerminal> terminal_;
  std::optional<Dialogue> dialogue_;
  ScreenModes screen_;
  DetachKey detach_key_;
  std::string held_;
  std::string to_terminal_;
  std::string to_command_;
  std::string recent_output_;
  std::string recent_typing_;
  std::size_t open_queries_ = 0;
  Moment last_query_;
  Moment last_key_;
  std::optional<Moment> true_size_at_;
  bool modes_undone_ = false;
  bool interrupted_ = false;
  bool suspend_key_ = false;
};

}  // namespace cordon
