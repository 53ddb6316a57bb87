#pragma once

#include <cerrno>
#include <memory>
#include <string>
#include <string_view>

#include "base/ip_address.h"
#include "proxy/io/loop.h"
#include "proxy/tls/tls.h"

namespace cordon::proxy {

// A TCP connection, with or without TLS. One task may read while another writes. It holds no buffer while it waits.
class Stream {
 public:
  Stream(Loop& loop, Fd fd);

  std::string inbox;  // read, and not yet used

  Task<bool> fill();                         // adds to the inbox; false at the end or on an error
  Task<bool> write(std::string_view bytes);  // false if the peer is gone
  Task<> finish_writing();
  void break_off();  // closing will reset the connection, so that the peer sees an error and not an end
  void note_write_error(int error) { failed_ = failed_ || error == ECONNRESET; }  // only one call is told of a reset
  // Shakes hands, starting with what is in the inbox. The result is empty, or says why it failed.
  Task<std::string> start_tls(OpenSsl<SSL> session);

  // Counts one piece of traffic, and now and then lets other connections have a turn.
  Task<> note_traffic();

  Socket& socket() { return socket_; }
  bool is_tls() const { return tls_ != nullptr; }
  bool failed() const { return failed_; }  // reading ended with an error
  bool broken_off() const { return broken_off_; }
  bool peer_has_closed() const;  // its own direction at least, whatever is still to be read
  bool is_quiet() const;         // open, with nothing to read
  Clock::time_point last_traffic() const { return last_traffic_; }

 private:
  enum class Step : std::uint8_t { done, ended, failed, needs_read, needs_write };

  Step try_read();
  Step try_write(std::string_view& bytes);
  Step tls_step(int result);
  Task<> wait(Step step);

  Loop& loop_;
  Socket socket_;
  OpenSsl<SSL> tls_;
  Clock::time_point last_traffic_ = Clock::now();
  unsigned pieces_ = 0;
  bool failed_ = false;
  bool broken_off_ = false;
};

using StreamPointer = std::unique_ptr<Stream>;

struct Dialled {
  StreamPointer stream;  // null if `error` is set
  IpAddress address;
  int error = 0;
};

Task<Dialled> dial(Loop& loop, IpEndpoint endpoint);

struct Accepted {
  Fd fd;
  IpEndpoint peer;
};

class Listener {
 public:
  Listener(Loop& loop, const IpEndpoint& endpoint);  // throws Error

  std::uint16_t port() const { return port_; }
  Task<Accepted> accept();

 private:
  Loop& loop_;
  Socket socket_;
  std::uint16_t port_;
};

}  // namespace cordon::proxy
