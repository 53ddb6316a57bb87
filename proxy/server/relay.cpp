#include "proxy/server/relay.h"

#include <fcntl.h>

#include <array>

namespace cordon::proxy {
namespace {

// Pipe memory counts against a limit for the whole user, which the sandbox's own pipes share.
constexpr std::size_t kMostPipes = 8;
constexpr int kPipeSize = 1 << 20;
constexpr unsigned kSpliceFlags = SPLICE_F_MOVE | SPLICE_F_NONBLOCK;

enum class Moved : std::uint8_t { some, nothing_yet, source_ended, source_broke, sink_gone };

class BorrowedPipe {
 public:
  explicit BorrowedPipe(PipePool& pool) : pool_(pool) {
    std::array<int, 2> ends{};
    if (!pool.spare.empty()) {
      pipe = std::move(pool.spare.back());
      pool.spare.pop_back();
    } else if (pool.lent < kMostPipes && ::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) == 0) {
      pipe = {Fd(ends[0]), Fd(ends[1])};
      ::fcntl(ends[0], F_SETPIPE_SZ, kPipeSize);
    }
    if (pipe.read) ++pool.lent;
  }
  BorrowedPipe(const BorrowedPipe&) = delete;
  BorrowedPipe& operator=(const BorrowedPipe&) = delete;
  ~BorrowedPipe() {
    if (!pipe.read) return;
    --pool_.lent;
    if (held == 0) pool_.spare.push_back(std::move(pipe));  // else another tunnel would get these bytes
  }

  Pipe pipe;  // empty if none is free
  std::size_t held = 0;

 private:
  PipePool& pool_;
};

Task<Moved> splice_piece(Stream& from, Stream& to, BorrowedPipe& borrowed) {
  const ssize_t got =
      ::splice(from.socket().fd(), nullptr, borrowed.pipe.write.get(), nullptr, kPipeSize, kSpliceFlags);
  if (got < 0) co_return errno == EAGAIN ? Moved::nothing_yet : Moved::source_broke;
  if (got == 0) co_return Moved::source_ended;
  borrowed.held = static_cast<std::size_t>(got);
  while (borrowed.held > 0) {
    const ssize_t sent =
        ::splice(borrowed.pipe.read.get(), nullptr, to.socket().fd(), nullptr, borrowed.held, kSpliceFlags);
    if (sent > 0) {
      borrowed.held -= static_cast<std::size_t>(sent);
    } else if (sent < 0 && errno == EAGAIN) {
      co_await to.socket().writable();
    } else {
      to.note_write_error(errno);
      co_return Moved::sink_gone;
    }
  }
  co_return Moved::some;
}

Task<Moved> copy_piece(Stream& from, Stream& to, Scrubber* scrubber) {
  if (from.inbox.empty()) {
    const bool more = co_await from.fill();
    if (!more) co_return from.failed() ? Moved::source_broke : Moved::source_ended;
  }
  std::string piece = std::exchange(from.inbox, {});
  if (scrubber != nullptr) scrubber->scrub(piece);
  const bool written = co_await to.write(piece);
  co_return written ? Moved::some : Moved::sink_gone;
}

Task<Moved> move_piece(Stream& from, Stream& to, PipePool& pipes, Scrubber* scrubber) {
  if (from.inbox.empty() && !from.is_tls() && !to.is_tls() && (scrubber == nullptr || !scrubber->active())) {
    BorrowedPipe borrowed(pipes);
    if (borrowed.pipe.read) co_return co_await splice_piece(from, to, borrowed);
  }
  co_return co_await copy_piece(from, to, scrubber);
}

}  // namespace

Task<bool> pump(Stream& from, Stream& to, PipePool& pipes, Scrubber* scrubber) {
  for (;;) {
    const Moved moved = co_await move_piece(from, to, pipes, scrubber);
    if (moved == Moved::source_broke || (moved == Moved::source_ended && from.failed())) {
      to.break_off();
      co_return false;
    }
    if (moved == Moved::sink_gone) co_return true;  // what it sent before it went is still to be passed on
    if (moved == Moved::source_ended) break;
    if (moved == Moved::nothing_yet) {
      co_await from.socket().readable();
    } else {
      co_await from.note_traffic();
      co_await to.note_traffic();
    }
  }
  const std::string rest = scrubber != nullptr ? scrubber->finish() : std::string();
  co_await to.write(rest);
  co_await to.finish_writing();
  co_return true;
}

Task<> relay(Task<bool>& outward, Task<bool>& inward) {
  co_await Either(outward, inward);
  Task<bool>& first = outward.done() ? outward : inward;
  Task<bool>& second = outward.done() ? inward : outward;
  if (first.result()) co_await second;
}

}  // namespace cordon::proxy
