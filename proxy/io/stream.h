#pragma once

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
  // Shakes hands, starting with what is in the inbox. The result is empty, or says why it failed.
  Task<std::string> start_tls(OpenSsl<SSL> session);

  // Counts one piece of traffic, and now and then lets other connections have a turn.
  Task<> note_traffic();

  Socket& socket() { return socket_; }
  bool is_tls() const { return tls_ != nullptr; }
  bool failed() const { return failed_; }  // reading ended with an error
  bool is_quiet() const;                   // open, with nothing to read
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
