#include "proxy/io/loop.h"

#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/confine.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"

namespace cordon::proxy {
namespace {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;
using Descriptor = asio::posix::basic_stream_descriptor<Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;

struct Wake {
  std::function<void()> trigger;

  void operator()(const boost::system::error_code& error) const {
    if (error != asio::error::operation_aborted) trigger();
  }
};

Task<> wait_for(Descriptor& descriptor, Descriptor::wait_type what) {
  Signal ready;
  descriptor.async_wait(what, Wake{ready.trigger()});
  co_await ready;
}

// What name resolution and TLS read: settings, NSS modules and their data, and certificates. These are whole
// directories, since a file such as resolv.conf is replaced when the network changes.
Strings resolver_and_tls_files() {
  Strings paths{"/etc",
                "/usr",
                "/lib",
                "/lib64",
                "/nix/store",
                "/gnu/store",
                "/run/systemd/resolve",
                "/run/NetworkManager",
                "/run/resolvconf",
                "/var/lib/ca-certificates",
                "/var/lib/libvirt/dnsmasq",
                "/proc/sys/net"};
  for (const char* link : {"/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs/ca-certificates.crt"})
    paths.emplace_back(parent_path(canonical_path(link)));
  for (const char* variable : {"OPENSSL_CONF", "HOSTALIASES"}) {
    if (const char* path = std::getenv(variable)) paths.emplace_back(path);
  }
  return paths;
}

// On the new thread, so that start-up does not wait. It must not go on to serve with more rights.
void give_up_rights() {
  ::prctl(PR_SET_NAME, "proxy");
  try {
    confine_thread({.readable = resolver_and_tls_files(), .opens_sockets = true});
  } catch (const Error& error) {
    write_all(STDERR_FILENO, std::string("cordon: the proxy ") + error.what() + "\n");
    std::_Exit(kExitRefused);
  }
}

}  // namespace

std::function<void()> Signal::trigger() const {
  return [state = state_] {
    state->happened = true;
    if (const auto waiter = std::exchange(state->waiter, nullptr)) waiter.resume();
  };
}

struct Loop::State {
  std::optional<asio::io_context> context{std::in_place, 1};
  std::thread thread;
  std::mutex mutex;
  bool stopped = false;
};

Loop::Loop() : state_(std::make_shared<State>()) {}

Loop::~Loop() {
  stop();
  state_->context.reset();  // a mailbox may keep the state for longer
}

void Loop::start() {
  state_->thread = std::thread([&context = *state_->context] {
    block_signals();
    give_up_rights();
    const auto keep_running = asio::make_work_guard(context);
    context.run();
  });
}

void Loop::stop() {
  {
    const std::lock_guard lock(state_->mutex);
    state_->stopped = true;
  }
  state_->context->stop();
  if (state_->thread.joinable()) state_->thread.join();
}

Mailbox Loop::mailbox() const {
  return [state = state_](std::function<void()> work) {
    const std::lock_guard lock(state->mutex);
    if (!state->stopped) asio::post(*state->context, std::move(work));
  };
}

Task<> Loop::sleep(Clock::duration time) {
  Timer timer(state_->context->get_executor(), time);
  Signal expired;
  timer.async_wait(Wake{expired.trigger()});
  co_await expired;
}

Task<> Loop::yield() {
  Signal turn;
  asio::post(*state_->context, turn.trigger());
  co_await turn;
}

struct Socket::State {
  Descriptor descriptor;
};

Socket::Socket(Loop& loop, Fd fd)
    : fd_(fd.get()), state_(new State{Descriptor(loop.state_->context->get_executor(), fd.get())}) {
  fd.release();
}

Socket::~Socket() = default;

Task<> Socket::readable() {
  return wait_for(state_->descriptor, Descriptor::wait_read);
}

Task<> Socket::writable() {
  return wait_for(state_->descriptor, Descriptor::wait_write);
}

void block_signals() {
  sigset_t all;
  sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

}  // namespace cordon::proxy
