#include "supervisor/traps/server.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <future>

#include "child/filter.h"
#include "child/host_probe.h"
#include "supervisor/sandbox.h"
#include "tests/support/world.h"

namespace cordon::test {
namespace {

// Runs `calls` on a thread under the plan's filter, with `handler` in every row.
void serve_with(const Plan& plan, Handler handler, const std::function<void()>& calls) {
  TrapHandlers handlers = trap_handlers();
  std::ranges::fill(handlers.by_row, handler);
  TrapContext context{.plan = plan};
  Filter filter = compile_filter(plan);
  std::promise<int> listener;
  std::thread caller([&] {
    const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
    ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    const long fd = ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
    listener.set_value(static_cast<int>(fd));
    if (fd >= 0) calls();
  });
  std::atomic<bool> stopping = false;
  std::atomic<bool> stopped = false;
  allow_interruption();
  std::thread server([&] {
    TrapServer(context, handlers, Fd(listener.get_future().get())).serve(stopping);
    stopped = true;
  });
  caller.join();
  for (stopping = true; !stopped; std::this_thread::sleep_for(std::chrono::milliseconds(1))) interrupt(server);
  server.join();
}

TEST_CASE("the server continues a call only if its row allows that") {
  if (!probe_host().can_supervise) skip("no seccomp listener can be had here");
  const World world;
  const std::string file = world.write("file", "content");
  const std::string directory = world.workspace + "/directory";
  const Handler at_once = [](TrapContext&, Call&) { return Reply::proceed(); };
  const Handler after_waiting = [](TrapContext&, Call&) { return Reply::blocking(Reply::proceed); };
  for (const Handler handler : {at_once, after_waiting}) {
    for (const bool hides_by_name : {false, true}) {
      const Policy policy{.files = {.hides_by_name = hides_by_name}};
      std::vector<int> errors;
      serve_with(Plan(policy, {.landlock_abi = 6, .can_supervise = true, .can_copy_fds = true}), handler, [&] {
        errors.push_back(::mkdir(directory.c_str(), 0700) == 0 ? 0 : errno);
        errors.push_back(open_path(file, O_RDONLY | O_TRUNC) ? 0 : errno);
        errors.push_back(open_path(file, O_WRONLY) ? 0 : errno);
      });
      CHECK(errors == std::vector{EPERM, EPERM, hides_by_name ? EPERM : 0});
    }
  }
  CHECK_FALSE(world.has("directory"));
  CHECK(world.read("file") == "content");
}

}  // namespace
}  // namespace cordon::test
