// The compiled filter, run by a small interpreter: libseccomp merges rules, and the result is what counts.
#include "child/filter.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>

#include <cstring>
#include <random>

#include "child/filter_store.h"
#include "child/preload/mark.h"
#include "supervisor/sandbox.h"
#include "supervisor/traps/server.h"
#include "tests/support/catch.h"
#include "tests/support/stage.h"

namespace cordon::test {
namespace {

std::uint32_t evaluate(const Filter& filter, const seccomp_data& call) {
  std::uint32_t accumulator = 0;
  for (std::size_t at = 0;; ++at) {
    const sock_filter& step = filter.at(at);
    switch (step.code) {
      case BPF_LD | BPF_W | BPF_ABS:
        std::memcpy(&accumulator, reinterpret_cast<const char*>(&call) + step.k, sizeof accumulator);
        break;
      case BPF_ALU | BPF_AND | BPF_K:
        accumulator &= step.k;
        break;
      case BPF_JMP | BPF_JA:
        at += step.k;
        break;
      case BPF_JMP | BPF_JEQ | BPF_K:
        at += accumulator == step.k ? step.jt : step.jf;
        break;
      case BPF_JMP | BPF_JGT | BPF_K:
        at += accumulator > step.k ? step.jt : step.jf;
        break;
      case BPF_JMP | BPF_JGE | BPF_K:
        at += accumulator >= step.k ? step.jt : step.jf;
        break;
      case BPF_RET | BPF_K:
        return step.k;
      default:
        throw std::runtime_error("unknown instruction");
    }
  }
}

seccomp_data call_of(int number, std::initializer_list<std::uint64_t> arguments = {}) {
  seccomp_data call{.nr = number, .arch = seccomp_arch_native()};
  std::copy(arguments.begin(), arguments.end(), call.args);
  return call;
}

std::vector<TrapPlan> supervised_variants() {
  std::vector<TrapPlan> variants;
  for (const int version : {2, 4, 6, 9, 11}) {
    for (const Watch watch : {Watch::none, Watch::writes, Watch::refusals, Watch::all}) {
      variants.push_back({.supervised = true,
                          .landlock_abi = version,
                          .watch = watch,
                          .trap_listings = version == 4,
                          .trap_directories = version == 2,
                          .trap_exec = watch >= Watch::refusals,
                          .trap_every_socket = version == 6,
                          .network_open = version == 9,
                          .relay_udp = version == 11});
    }
  }
  return variants;
}

}  // namespace

TEST_CASE("every trapped call has a handler, and the busiest calls are never trapped") {
  std::mt19937_64 random(1);
  const std::vector<Handler> handlers = trap_handlers().by_row;
  for (const TrapPlan& plan : supervised_variants()) {
    const Filter filter = compile_filter(plan);
    const TrapIndex index(plan);
    const auto is_trapped = [&](const seccomp_data& call) {
      const bool trapped = evaluate(filter, call) == SCMP_ACT_NOTIFY;
      const SyscallRule* rule = index.find(call);
      if (trapped != (rule != nullptr && handlers.at(rule->handler) != nullptr)) FAIL(call.nr << " " << call.args[1]);
      return trapped;
    };
    for (int number = 0; number < 480; ++number)
      is_trapped(call_of(number, {random() % 20, random() % 20, random(), random(), random()}));
    // Chance would never find an ioctl's request, so each row also gives the arguments that it looks for.
    for (const SyscallRule& rule : syscall_rules(plan)) {
      for (const std::vector<ArgumentTest>& tests : rule.arguments.alternatives) {
        seccomp_data call = call_of(rule.number);
        for (const ArgumentTest& test : tests) {
          const bool equal = test.kind == ArgumentTest::Kind::masked_equal;
          call.args[test.index] = equal ? test.value | (random() & ~test.mask) : test.value + 1;
        }
        CAPTURE(call.nr, call.args[1]);
        REQUIRE(is_trapped(call) == rule.traps());
      }
    }
    CHECK(is_trapped(call_of(SCMP_SYS(ioctl), {0, TIOCGPTPEER})) == (plan.watch != Watch::none));
    CHECK(is_trapped(call_of(SCMP_SYS(ioctl), {0, FIOASYNC})) == (plan.landlock_abi < 6));
    for (const int number :
         {SCMP_SYS(close), SCMP_SYS(clone), SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(umask), SCMP_SYS(mmap)}) {
      CHECK(evaluate(filter, call_of(number)) == SCMP_ACT_ALLOW);
    }
  }
}

TEST_CASE("only unix streams and plain TCP are created unseen, whatever the high bits hold") {
  std::mt19937_64 random(2);
  for (const TrapPlan& plan : supervised_variants()) {
    const Filter filter = compile_filter(plan);
    for (int round = 0; round < 3000; ++round) {
      const auto noise = [&] { return random() % 4 == 0 ? random() << 32U : 0; };
      const std::uint64_t family = 1 + random() % 46;
      const std::uint64_t type = 1 + random() % 10;
      const std::uint64_t protocol = std::array<std::uint64_t, 6>{0, 0, 6, 17, 132, 262}[random() % 6];
      const bool plain = (family == AF_UNIX || family == AF_INET || family == AF_INET6) && type == SOCK_STREAM &&
                         protocol <= IPPROTO_TCP;
      const seccomp_data call =
          call_of(SCMP_SYS(socket), {family | noise(), type | noise() | SOCK_CLOEXEC, protocol | noise()});
      if (!plain && evaluate(filter, call) != SCMP_ACT_NOTIFY) FAIL(family << " " << type << " " << protocol);
    }
    CHECK(evaluate(filter, call_of(SCMP_SYS(ioctl), {0, TIOCSTI | 1ULL << 32U})) == SCMP_ACT_ERRNO(EPERM));
  }
}

TEST_CASE("an open is trapped exactly when its flags could change something") {
  const Filter filter = compile_filter({.supervised = true, .landlock_abi = 2, .watch = Watch::writes});
  std::mt19937_64 random(3);
  for (int round = 0; round < 20000; ++round) {
    const std::uint64_t thinning = random();
    const std::uint64_t flags = random() & thinning;
    const bool changes = (flags & O_PATH) == 0 && (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) != 0;
    if ((evaluate(filter, call_of(SCMP_SYS(openat), {0, 0, flags})) == SCMP_ACT_NOTIFY) != changes) FAIL(flags);
  }
  SUCCEED();
}

TEST_CASE("the mark spares only an open that reads, and none where every open is watched") {
  std::mt19937_64 random(4);
  for (const Watch watch : {Watch::refusals, Watch::all}) {
    const Filter filter = compile_filter({.supervised = true, .landlock_abi = 2, .watch = watch});
    for (int round = 0; round < 20000; ++round) {
      const std::uint64_t thinning = random();
      const std::uint64_t flags = random() & thinning & ~std::uint64_t{O_PATH};
      const std::uint64_t mark = round % 2 == 0 ? kOpenMark : kOpenMark ^ (std::uint64_t{1} << random() % 64);
      const bool spared =
          watch == Watch::refusals && mark == kOpenMark && (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == 0;
      if ((evaluate(filter, call_of(SCMP_SYS(openat), {0, 0, flags, 0, mark})) == SCMP_ACT_NOTIFY) == spared)
        FAIL(flags);
    }
  }
  SUCCEED();
}

TEST_CASE("foreign and unknown system calls are refused") {
  const Filter filter = compile_filter({.supervised = true, .landlock_abi = 6, .watch = Watch::writes});
  seccomp_data foreign = call_of(3);
  foreign.arch = SCMP_ARCH_X86;
  for (const seccomp_data& call : {foreign, call_of(463), call_of(469), call_of(0x40000001)}) {
    CHECK(evaluate(filter, call) == SCMP_ACT_ERRNO(ENOSYS));
  }
}

TEST_CASE("calls that would get around Landlock are refused in every filter") {
  const std::vector<std::pair<int, unsigned>> refused{{SCMP_SYS(io_uring_setup), ENOSYS},
                                                      {SCMP_SYS(io_uring_enter), ENOSYS},
                                                      {SCMP_SYS(io_uring_register), ENOSYS},
                                                      {SCMP_SYS(clone3), ENOSYS},
                                                      {SCMP_SYS(add_key), ENOSYS},
                                                      {SCMP_SYS(request_key), ENOSYS},
                                                      {SCMP_SYS(keyctl), ENOSYS},
                                                      {SCMP_SYS(bpf), EPERM},
                                                      {SCMP_SYS(open_by_handle_at), EPERM},
                                                      {SCMP_SYS(setns), EPERM},
                                                      {SCMP_SYS(syslog), EPERM},
                                                      {SCMP_SYS(mq_open), EACCES},
                                                      {SCMP_SYS(mq_unlink), EACCES}};
  std::vector<TrapPlan> variants = supervised_variants();
  variants.push_back({.supervised = false, .landlock_abi = 6, .watch = Watch::none});
  for (const TrapPlan& plan : variants) {
    const Filter filter = compile_filter(plan);
    for (const auto& [number, error] : refused) {
      INFO("system call " << number);
      CHECK(evaluate(filter, call_of(number)) == SCMP_ACT_ERRNO(error));
    }
    CHECK(evaluate(filter, call_of(SCMP_SYS(unshare), {CLONE_NEWUSER})) != SCMP_ACT_ALLOW);
    CHECK(evaluate(filter, call_of(SCMP_SYS(unshare), {CLONE_FILES})) == SCMP_ACT_ALLOW);
  }
}

TEST_CASE("each prebuilt filter is the one that would be compiled") {
  if (prebuilt_filters().empty()) skip("this build has no prebuilt filters");
  for (const PrebuiltFilter& prebuilt : prebuilt_filters()) {
    const Filter compiled = compile_filter(prebuilt.plan);
    CHECK(std::ranges::equal(std::as_bytes(filter_for(prebuilt.plan)), std::as_bytes(std::span(compiled))));
  }
}

}  // namespace cordon::test
