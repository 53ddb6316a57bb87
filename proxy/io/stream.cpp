#include "proxy/io/stream.h"

#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <vector>

#include "base/error.h"
#include "proxy/io/socket_address.h"

namespace cordon::proxy {
namespace {

constexpr std::size_t kReadSize = std::size_t{64} << 10;
constexpr unsigned kPiecesInTurn = 8;
constexpr auto kPauseWithoutDescriptors = std::chrono::milliseconds(50);

void turn_on(int fd, int level, int option) {
  const int on = 1;
  ::setsockopt(fd, level, option, &on, sizeof on);
}

// Accepted sockets inherit these options.
Fd new_socket(const SocketAddress& address) {
  Fd fd(::socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (fd) turn_on(fd.get(), IPPROTO_TCP, TCP_NODELAY);
  return fd;
}

Fd listen_on(const IpEndpoint& endpoint) {
  SocketAddress address = SocketAddress::of(endpoint);
  Fd fd = new_socket(address);
  if (fd && endpoint.port != 0) turn_on(fd.get(), SOL_SOCKET, SO_REUSEADDR);
  if (!fd || ::bind(fd.get(), address.get(), address.length) != 0 || ::listen(fd.get(), SOMAXCONN) != 0) {
    throw_errno("proxy-listen-failed", "listen on " + endpoint.text(),
                endpoint.port != 0 ? "choose another --proxy-port, or leave it out"
                                   : "check that the address is this machine's, and that its interface is up");
  }
  return fd;
}

std::uint16_t local_port(int fd) {
  SocketAddress address;
  if (::getsockname(fd, address.get(), &address.length) != 0) throw_errno("proxy-listen-failed", "read the port");
  return address.endpoint().port;
}

bool is_ready(int fd, short events) {
  pollfd entry{fd, events, 0};
  return ::poll(&entry, 1, 0) != 0;
}

}  // namespace

Stream::Stream(Loop& loop, Fd fd) : loop_(loop), socket_(loop, std::move(fd)) {}

Stream::Step Stream::tls_step(int result) {
  switch (SSL_get_error(tls_.get(), result)) {
    case SSL_ERROR_NONE:
      return Step::done;
    case SSL_ERROR_ZERO_RETURN:
      return Step::ended;
    case SSL_ERROR_WANT_READ:
      return Step::needs_read;
    case SSL_ERROR_WANT_WRITE:
      return Step::needs_write;
    default:
      return Step::failed;
  }
}

Stream::Step Stream::try_read() {
  thread_local std::vector<char> scratch(kReadSize);
  if (tls_) {
    ERR_clear_error();
    std::size_t got = 0;
    const Step step = tls_step(SSL_read_ex(tls_.get(), scratch.data(), scratch.size(), &got));
    inbox.append(scratch.data(), got);
    return step;
  }
  const ssize_t got = ::recv(socket_.fd(), scratch.data(), scratch.size(), 0);
  if (got < 0) return errno == EAGAIN ? Step::needs_read : Step::failed;
  inbox.append(scratch.data(), static_cast<std::size_t>(got));
  return got == 0 ? Step::ended : Step::done;
}

Stream::Step Stream::try_write(std::string_view& bytes) {
  if (tls_) {
    ERR_clear_error();
    std::size_t sent = 0;
    const Step step = tls_step(SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &sent));
    bytes.remove_prefix(sent);
    return step;
  }
  const ssize_t sent = ::send(socket_.fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent < 0) return errno == EAGAIN ? Step::needs_write : Step::failed;
  bytes.remove_prefix(static_cast<std::size_t>(sent));
  return Step::done;
}

Task<> Stream::wait(Step step) {
  if (step == Step::needs_write) {
    co_await socket_.writable();
  } else if (tls_ && BIO_method_type(SSL_get_rbio(tls_.get())) == BIO_TYPE_MEM) {
    // The bytes that were read before TLS began are used up.
    BIO_up_ref(SSL_get_wbio(tls_.get()));
    SSL_set0_rbio(tls_.get(), SSL_get_wbio(tls_.get()));
  } else {
    co_await socket_.readable();
  }
}

Task<> Stream::note_traffic() {
  last_traffic_ = Clock::now();
  if (++pieces_ % kPiecesInTurn == 0) co_await loop_.yield();
}

Task<bool> Stream::fill() {
  for (;;) {
    const Step step = try_read();
    if (step == Step::done) break;
    failed_ = failed_ || step == Step::failed;
    if (step == Step::failed || step == Step::ended) co_return false;
    if (inbox.empty()) inbox.shrink_to_fit();
    co_await wait(step);
  }
  co_await note_traffic();
  co_return true;
}

Task<bool> Stream::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const Step step = try_write(bytes);
    if (step == Step::failed) note_write_error(errno);
    if (step == Step::failed || step == Step::ended) co_return false;
    if (step != Step::done) co_await wait(step);
    last_traffic_ = Clock::now();
  }
  co_return true;
}

Task<> Stream::finish_writing() {
  while (tls_ && SSL_is_init_finished(tls_.get()) == 1) {
    ERR_clear_error();
    const int result = SSL_shutdown(tls_.get());
    if (result >= 0 || tls_step(result) != Step::needs_write) break;
    co_await socket_.writable();
  }
  ::shutdown(socket_.fd(), SHUT_WR);
}

Task<std::string> Stream::start_tls(OpenSsl<SSL> session) {
  OpenSsl<BIO> early(BIO_new(BIO_s_mem()));
  OpenSsl<BIO> wire(BIO_new_socket(socket_.fd(), BIO_NOCLOSE));
  if (!early || !wire) throw std::bad_alloc();
  BIO_write(early.get(), inbox.data(), static_cast<int>(inbox.size()));
  inbox.clear();
  tls_ = std::move(session);
  SSL_set_bio(tls_.get(), early.release(), wire.release());
  for (;;) {
    ERR_clear_error();
    const Step step = tls_step(SSL_do_handshake(tls_.get()));
    if (step == Step::done) co_return std::string();
    if (step == Step::failed || step == Step::ended) co_return tls_failure(tls_.get());
    co_await wait(step);
  }
}

void Stream::break_off() {
  const linger at_once{1, 0};
  ::setsockopt(socket_.fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  broken_off_ = true;
}

bool Stream::peer_has_closed() const {
  return is_ready(socket_.fd(), POLLRDHUP);
}

bool Stream::is_quiet() const {
  return inbox.empty() && !(tls_ && SSL_has_pending(tls_.get()) == 1) && !is_ready(socket_.fd(), POLLIN);
}

Task<Dialled> dial(Loop& loop, IpEndpoint endpoint) {
  Dialled result;
  result.address = endpoint.address;
  SocketAddress address = SocketAddress::of(endpoint);
  Fd fd = new_socket(address);
  if (!fd || (::connect(fd.get(), address.get(), address.length) != 0 && errno != EINPROGRESS)) {
    result.error = errno;
    co_return result;
  }
  auto stream = std::make_unique<Stream>(loop, std::move(fd));
  while (!is_ready(stream->socket().fd(), POLLOUT)) co_await stream->socket().writable();
  socklen_t length = sizeof result.error;
  ::getsockopt(stream->socket().fd(), SOL_SOCKET, SO_ERROR, &result.error, &length);
  if (result.error == 0) result.stream = std::move(stream);
  co_return result;
}

Listener::Listener(Loop& loop, const IpEndpoint& endpoint)
    : loop_(loop), socket_(loop, listen_on(endpoint)), port_(local_port(socket_.fd())) {}

Task<Accepted> Listener::accept() {
  Accepted accepted;
  for (;;) {
    SocketAddress peer;
    accepted.fd.reset(::accept4(socket_.fd(), peer.get(), &peer.length, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (accepted.fd) {
      accepted.peer = peer.endpoint();
      co_return accepted;
    }
    if (errno == EAGAIN) {
      co_await socket_.readable();
    } else if (errno != ECONNABORTED) {
      co_await loop_.sleep(kPauseWithoutDescriptors);
    }
  }
}

}  // namespace cordon::proxy
