#include "supervisor/terminal/console.h"

#include <array>

#include "base/channel.h"
#include "base/file.h"

namespace cordon {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostBuffered = std::size_t{64} << 10;
constexpr std::size_t kMostHeld = std::size_t{1} << 20;
constexpr std::size_t kMostTypeAhead = 4096;
// The keyboard must rest this long after a question appears, so that what was meant for the command answers nothing.
constexpr auto kQuietTime = 400ms;
constexpr auto kSequenceLife = 1s;
constexpr auto kReplyTime = 250ms;
constexpr auto kRedrawTime = 100ms;
// A shell that brings a running job to the foreground sends it no signal.
constexpr auto kForegroundCheck = 200ms;
constexpr int kStalledTerminalMs = 30000;
constexpr int kStalledVisitorMs = 1000;

// Ends any sequence, and resets attributes, character set, insertion, line wrap, held updates and the scroll region.
constexpr std::string_view kMakeLegible =
    "\x18\x1b\\\x1b[m\x1b(B\x0f\x1b[4l\x1b[?7h\x1b[?2026l\x1b"
    "7\x1b[r\x1b"
    "8";
constexpr std::string_view kEnterOwnScreen = "\x1b[?1049h\x1b[H\x1b[2J";
constexpr std::string_view kLeaveOwnScreen = "\x1b[?1049l";
constexpr std::string_view kClearBelow = "\r\n\x1b[J";

std::string with_returns(std::string_view text) {
  std::string result;
  for (const char c : text) result += c == '\n' ? "\r\n" : std::string(1, c);
  return result;
}

// Trims in batches, so that the cost stays in proportion to what is added.
void keep_recent(std::string& text, std::string_view more, std::size_t least) {
  text += more;
  if (text.size() > 2 * least) text.erase(0, text.size() - least);
}

// Empty at the end of the input; an empty string if there is nothing yet.
std::optional<std::string> read_some(int fd, std::size_t most = 16384) {
  std::string bytes(most, '\0');
  const ssize_t got = ::read(fd, bytes.data(), bytes.size());
  if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) return std::nullopt;
  bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
  return bytes;
}

bool write_some(int fd, std::string& bytes) {
  const ssize_t written = bytes.empty() ? 0 : ::write(fd, bytes.data(), bytes.size());
  if (written > 0) bytes.erase(0, static_cast<std::size_t>(written));
  return written >= 0 || errno == EAGAIN || errno == EINTR;
}

}  // namespace

Console::Console(Fd terminal) : detached_(false) {
  terminal_.emplace(std::move(terminal), ::isatty(STDOUT_FILENO) == 0 || ::isatty(STDERR_FILENO) == 0);
  open_pseudo_terminal(terminal_size(terminal_->fd()));
  // In the background, the modes are those of the shell's line editor.
  if (termios modes{}; terminal_->in_foreground() && ::tcgetattr(terminal_->fd(), &modes) == 0)
    ::tcsetattr(slave_.get(), TCSANOW, &modes);
}

Console::Console(const winsize& size, std::function<void(std::string_view)> on_output)
    : detached_(true), on_output_(std::move(on_output)) {
  open_pseudo_terminal(size);
}

void Console::open_pseudo_terminal(const winsize& size) {
  master_ = open_path("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK);
  if (master_ && ::unlockpt(master_.get()) == 0)
    slave_.reset(::ioctl(master_.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
  termios modes{};
  if (!slave_ || ::tcgetattr(slave_.get(), &modes) != 0)
    throw_errno("no-pseudo-terminal", "open a pseudo-terminal", "check that /dev/pts is mounted");
  modes.c_iflag |= IUTF8;
  ::tcsetattr(slave_.get(), TCSANOW, &modes);
  ::ioctl(master_.get(), TIOCSWINSZ, &size);
}

void Console::connect(ProcessState& process, KeeperOptions& keeper) const {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    const auto is_it = [stream](const FdMapping& mapping) { return mapping.to == stream; };
    if (terminal_ && !is_same_terminal(stream, terminal_->fd())) continue;
    std::erase_if(process.fds, is_it);
    process.fds.push_back({slave_.get(), stream});
  }
  process.controlling_terminal = slave_.get();
  if (terminal_) keeper.terminal = terminal_->rescue();
}

void Console::take_foreground() {
  if (terminal_ && !terminal_->is_raw()) resume();
}

void Console::add_to(Poller& poller) {
  if (!master_) return;
  if (true_size_at_ && SteadyClock::now() >= *true_size_at_) follow_size();
  if (true_size_at_) poller.wake_at(*true_size_at_);
  if (dialogue_) poll_dialogue(poller);
  if (held_.size() < kMostHeld && to_terminal_.size() < kMostBuffered)
    poller.on_readable(master_.get(), [this] { read_command(); });
  if (!to_command_.empty()) poller.on_writable(master_.get(), [this] { write_command(); });
  if (terminal_) watch_terminal(poller);
}

void Console::watch_terminal(Poller& poller) {
  if (!terminal_->is_raw()) poller.wake_at(SteadyClock::now() + kForegroundCheck);
  // A prompt and the detach key must work even if the command reads nothing.
  if (terminal_->is_raw() && (dialogue_ || to_command_.size() < kMostHeld))
    poller.on_readable(terminal_->fd(), [this] { read_terminal(); });
  if (!to_terminal_.empty()) poller.on_writable(terminal_->fd(), [this] { write_terminal(); });
  poller.on_hang_up(terminal_->fd(), [this] { lose_terminal(); });
}

bool Console::read_command() {
  const std::string output = read_some(master_.get()).value_or("");
  add_output(output);
  return !output.empty();
}

void Console::add_output(std::string_view output) {
  if (on_output_) on_output_(output);
  held_ += output;
  if (!dialogue_) show_held_output();
}

void Console::show_held_output() {
  const Strings replies = screen_.observe(held_);
  if (detached_) keep_recent(recent_output_, held_, kMostBuffered);
  if (terminal_) {
    to_terminal_ += held_;
    terminal_->set_rescue_text(screen_.undo());
    if (!replies.empty()) last_query_ = SteadyClock::now();
    open_queries_ += replies.size();
  } else if (to_command_.size() < kMostBuffered) {
    // Some programs give up if nobody tells them where the cursor is.
    to_command_ += join(replies, "");
  }
  held_.clear();
  write_terminal();
}

void Console::write_command() {
  if (!write_some(master_.get(), to_command_)) to_command_.clear();
}

void Console::write_terminal() {
  if (terminal_ && !write_some(terminal_->fd(), to_terminal_)) to_terminal_.clear();
}

void Console::flush_terminal() {
  while (terminal_ && !to_terminal_.empty()) {
    pollfd room{terminal_->fd(), POLLOUT, 0};
    if (::poll(&room, 1, detached_ ? kStalledVisitorMs : kStalledTerminalMs) == 0) break;
    write_terminal();
  }
  to_terminal_.clear();
}

void Console::read_terminal() {
  if (!terminal_ || !terminal_->is_raw()) return;
  const std::optional<std::string> input = read_some(terminal_->fd());
  // Stopped from outside and continued in the background: the terminal is the shell's again.
  if (!input && !terminal_->in_foreground()) return resume();
  if (!input) return lose_terminal();
  const DetachKey::Result keys = detached_ ? detach_key_.filter(*input) : DetachKey::Result{*input};
  if (dialogue_) {
    take_answer(keys.passed);
  } else {
    take_keys(keys.passed);
  }
  if (keys.detach) detach();
}

void Console::take_keys(std::string_view keys) {
  EscapeScanner().feed(keys, [this](std::string_view bytes, bool is_sequence) {
    if (is_sequence && is_terminal_reply(bytes) && open_queries_ > 0) --open_queries_;
  });
  keep_recent(recent_typing_, typed_text(keys), kMostTypeAhead);
  interrupted_ = interrupted_ || contains(keys, "\x03");
  suspend_key_ = suspend_key_ || contains(keys, "\x1a");
  if (to_command_.size() < 2 * kMostHeld) to_command_ += keys;
  write_command();
}

void Console::lose_terminal() {
  pollfd state{terminal_ ? terminal_->fd() : -1, POLLIN, 0};
  if (::poll(&state, 1, 0) <= 0) return;
  close_prompt("");
  terminal_.reset();
  to_terminal_.clear();
  // The command's terminal hangs up as the person's did.
  if (!detached_) master_.reset();
}

void Console::follow_size() {
  true_size_at_.reset();
  if (!terminal_) return;
  const winsize size = terminal_size(terminal_->fd());
  if (size.ws_col > 0 || !detached_) ::ioctl(master_.get(), TIOCSWINSZ, &size);
}

// Many programs ignore a SIGWINCH that leaves the size as it was, so the size changes for a moment.
void Console::ask_for_redraw() {
  if (!terminal_) return;
  winsize size = terminal_size(terminal_->fd());
  if (size.ws_col < 2) return;
  --size.ws_col;
  ::ioctl(master_.get(), TIOCSWINSZ, &size);
  true_size_at_ = SteadyClock::now() + kRedrawTime;
}

void Console::suspend() {
  close_prompt("");
  for (std::size_t turn = 0; turn < 16 && read_command(); ++turn) {
  }
  if (!terminal_ || !terminal_->is_raw()) return;
  to_terminal_ += screen_.undo();
  modes_undone_ = true;
  flush_terminal();
  terminal_->restore();
}

void Console::resume() {
  if (!terminal_) return;
  if (!terminal_->in_foreground()) {
    close_prompt("");
    return terminal_->forget_raw();
  }
  terminal_->make_raw();
  follow_size();
  if (!std::exchange(modes_undone_, false)) return;
  to_terminal_ += screen_.redo();
  if (screen_.on_alternate_screen()) ask_for_redraw();
}

void Console::attach(Fd terminal) {
  detach();
  terminal_.emplace(std::move(terminal), false);
  terminal_->make_raw();
  // As plain text, since a replayed query would be answered again.
  const std::string past = screen_.on_alternate_screen() ? "" : PlainText().convert(recent_output_);
  const std::size_t rows = std::max<std::size_t>(terminal_size(terminal_->fd()).ws_row, 2);
  to_terminal_ = with_returns(last_lines(past, rows - 1)) + screen_.redo();
  follow_size();
  if (draws_for_itself()) ask_for_redraw();
}

void Console::detach() {
  close_prompt("");
  // Such a program may have left the cursor in the middle of what it drew.
  if (terminal_) to_terminal_ += screen_.undo().append(draws_for_itself() ? kClearBelow : "");
  flush_terminal();
  follow_size();
  terminal_.reset();
  detach_key_ = {};
  open_queries_ = 0;
}

bool Console::draws_for_itself() const {
  termios modes{};
  return screen_.on_alternate_screen() || (::tcgetattr(slave_.get(), &modes) == 0 && (modes.c_lflag & ICANON) == 0);
}

void Console::open_prompt(Prompt prompt) {
  // What the command printed before it asked belongs above the question.
  for (std::size_t turn = 0; turn < 16 && read_command(); ++turn) {
  }
  const bool own_screen = draws_for_itself();
  to_terminal_ += screen_.undo().append(kMakeLegible).append(own_screen ? kEnterOwnScreen : kClearBelow);
  to_terminal_ += with_returns(prompt.question);
  if (terminal_) terminal_->set_rescue_text(own_screen ? kLeaveOwnScreen : "");
  dialogue_ = Dialogue{.prompt = std::move(prompt), .on_own_screen = own_screen};
  last_key_ = SteadyClock::now();
}

void Console::poll_dialogue(Poller& poller) {
  if (!dialogue_ || !terminal_ || dialogue_->listening) return;
  if (!to_terminal_.empty() || wait_readable(terminal_->fd(), 0)) last_key_ = SteadyClock::now();
  if (SteadyClock::now() < last_key_ + kQuietTime) return poller.wake_at(last_key_ + kQuietTime);
  dialogue_->listening = true;
  to_terminal_ += dialogue_->prompt.invitation;
}

void Console::take_answer(std::string_view keys) {
  if (!dialogue_) return;
  const Moment now = SteadyClock::now();
  if (now > std::exchange(last_key_, now) + kSequenceLife) dialogue_->line.forget_sequence();
  const AnswerLine::Result result = dialogue_->line.feed(keys, dialogue_->listening);
  to_terminal_ += result.echo;
  take_keys(result.passed);
  if (!result.line) return;
  to_terminal_ += "\r\n";
  dialogue_->listening = false;
  // A copy, since an answer closes the prompt.
  const auto on_line = dialogue_->prompt.on_line;
  on_line(*result.line);
}

void Console::close_prompt(const std::string& last_words) {
  if (!dialogue_) return;
  if (dialogue_->on_own_screen) {
    to_terminal_ += kLeaveOwnScreen;
    ask_for_redraw();
  } else {
    to_terminal_ += (dialogue_->listening ? "\r\n" : "") + with_returns(last_words);
  }
  to_terminal_ += screen_.redo();
  dialogue_.reset();
  show_held_output();
}

// What was typed for the command and never read. Nothing else that is in its queue may reach the shell.
std::string Console::unread_input() {
  termios modes{};
  if (::tcgetattr(slave_.get(), &modes) != 0) return "";
  ::cfmakeraw(&modes);
  ::tcsetattr(slave_.get(), TCSANOW, &modes);
  ::fcntl(slave_.get(), F_SETFL, O_NONBLOCK);
  const std::string unread = typed_text(read_some(slave_.get(), kMostTypeAhead).value_or(""));
  return recent_typing_.ends_with(unread) ? unread : "";
}

// Reads byte by byte, so that what is typed after the last reply stays where it is. Returns what came before.
std::string Console::await_late_replies() {
  std::string input;
  EscapeScanner scanner;
  const Moment deadline = last_query_ + kReplyTime;
  while (terminal_ && open_queries_ > 0 && input.size() < kMostTypeAhead) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - SteadyClock::now()).count();
    if (left <= 0 || !wait_readable(terminal_->fd(), static_cast<int>(left))) break;
    const std::optional<std::string> byte = read_some(terminal_->fd(), 1);
    if (!byte) break;
    input += *byte;
    scanner.feed(*byte, [this](std::string_view bytes, bool is_sequence) {
      if (is_sequence && is_terminal_reply(bytes)) --open_queries_;
    });
  }
  return typed_text(input);
}

void Console::finish(const std::string& last_words) {
  close_prompt("");
  // Bounded, in case a process outside the run holds the pseudo-terminal and keeps writing.
  for (std::size_t turn = 0; turn < 256 && read_command(); ++turn) flush_terminal();
  add_output(screen_.undo() + with_returns(last_words));
  flush_terminal();
  if (terminal_ && terminal_->is_raw()) {
    std::string typed = unread_input();
    typed += await_late_replies();
    if (!typed.empty()) terminal_->unread(typed);
  }
  terminal_.reset();
}

}  // namespace cordon
