#include "child/syscalls.h"

#include <linux/btrfs.h>
#include <linux/fs.h>
#include <linux/fscrypt.h>
#include <linux/fsverity.h>
#include <linux/msdos_fs.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <initializer_list>

#include "child/kernel_abi.h"
#include "child/preload/mark.h"

namespace cordon {
namespace {

constexpr unsigned long kExt4SetVersion = _IOW('f', 4, long);
constexpr unsigned kFlowLabelManager = 32;
constexpr unsigned kFirstNetfilterOption = 64;
constexpr unsigned long kExt4Migrate = _IO('f', 9);

Arguments operator|(Arguments one, const Arguments& other) {
  one.alternatives.insert(one.alternatives.end(), other.alternatives.begin(), other.alternatives.end());
  return one;
}

Arguments operator&(const Arguments& one, const Arguments& other) {
  Arguments both;
  for (const auto& first : one.alternatives) {
    for (const auto& second : other.alternatives)
      std::ranges::copy(second, std::back_inserter(both.alternatives.emplace_back(first)));
  }
  return both;
}

Arguments bits(unsigned index, std::uint64_t mask, std::uint64_t value) {
  return {{{ArgumentTest{index, ArgumentTest::Kind::masked_equal, value, mask}}}};
}

Arguments above(unsigned index, std::uint64_t value) {
  return {{{ArgumentTest{index, ArgumentTest::Kind::above, value}}}};
}

// clang-format off
Arguments has(unsigned index, std::uint64_t flags) { return bits(index, flags, flags); }
Arguments lacks(unsigned index, std::uint64_t flags) { return bits(index, flags, 0); }
Arguments nonzero(unsigned index) { return {{{ArgumentTest{index, ArgumentTest::Kind::unequal, 0}}}}; }
// The kernel reads only the low half of an int, so the filter must too.
Arguments is(unsigned index, std::uint64_t value) { return bits(index, 0xffffffff, value); }

bool never(const Plan&, const seccomp_data&) { return false; }
// The handler judges it by its registers alone, which cannot change.
bool by_registers(const Plan&, const seccomp_data&) { return true; }
// Landlock answers it rightly whatever its arguments have become.
bool under_landlock(const Plan&, const seccomp_data&) { return true; }
bool if_all_is_waived(const Plan& plan, const seccomp_data&) { return !plan.has_landlock(); }
bool if_landlock_decides_writing(const Plan& plan, const seccomp_data&) { return plan.landlock_decides_open(O_WRONLY); }
// clang-format on

template <std::size_t kFlags>
bool if_landlock_decides(const Plan& plan, const seccomp_data& call) {
  return plan.landlock_decides_open(static_cast<int>(call.args[kFlags]));
}

Arguments one_of(unsigned index, std::initializer_list<std::uint64_t> values) {
  Arguments result;
  for (const std::uint64_t value : values) result = std::move(result) | is(index, value);
  return result;
}

Arguments watched_open(const TrapPlan& plan, unsigned flags) {
  // An O_PATH descriptor gives no access, and cannot be injected.
  const auto with = [flags](std::uint64_t wanted) { return bits(flags, O_PATH | wanted, wanted); };
  if (plan.watch == Watch::all) return with(0);
  if (plan.traps_files()) {
    const Arguments changes = with(O_WRONLY) | with(O_RDWR) | with(O_CREAT) | with(O_TRUNC);
    // Landlock answers every other open rightly, so those are trapped only to be explained or served.
    const Arguments unmarked{{{ArgumentTest{4, ArgumentTest::Kind::unequal, kOpenMark}}}};
    if (plan.traps_reads()) return changes | (with(0) & unmarked);
    return plan.trap_listings || plan.trap_directories ? changes | (with(O_DIRECTORY) & unmarked) : changes;
  }
  // Landlock does not see access mode 3.
  return with(O_ACCMODE) | (plan.landlock_sees_truncation() ? Arguments{} : bits(flags, O_ACCMODE | O_TRUNC, O_TRUNC));
}

// The socket ioctls that concern interfaces and routes.
Arguments interface_request() {
  return bits(1, 0xfffffff0, 0x8910) | bits(1, 0xffffffe0, 0x8920) | bits(1, 0xffffffc0, 0x8940) |
         bits(1, 0xffffff80, 0x8980) | one_of(1, {SIOCADDRT, SIOCDELRT});
}

Arguments watched_socket(const TrapPlan& plan) {
  if (plan.supervised && plan.trap_every_socket) return Arguments::any();
  // With a supervisor only unix streams and plain TCP pass unseen; with none, unix sockets and routing queries.
  const unsigned last = plan.supervised ? AF_INET6 : AF_NETLINK;
  Arguments watched = above(0, last);
  for (unsigned family = AF_INET; family < last; ++family) {
    const bool ip = family == AF_INET || family == AF_INET6;
    if (!ip || !(plan.supervised || plan.network_open)) watched = std::move(watched) | is(0, family);
  }
  if (!plan.supervised) return watched | (is(0, AF_NETLINK) & nonzero(2));
  return watched | has(1, 2) | has(1, 4) | has(1, 8) | above(2, IPPROTO_TCP);
}

}  // namespace

bool Arguments::match(const seccomp_data& call) const {
  const auto passes = [&](const ArgumentTest& test) {
    const std::uint64_t given = call.args[test.index] & test.mask;
    if (test.kind == ArgumentTest::Kind::above) return given > test.value;
    return (given == test.value) == (test.kind == ArgumentTest::Kind::masked_equal);
  };
  return std::ranges::any_of(alternatives, [&](const auto& tests) { return std::ranges::all_of(tests, passes); });
}

std::vector<SyscallRule> syscall_rules(const TrapPlan& plan) {
  using Action = std::uint32_t;
  const auto refuse = [](bool when, unsigned error) -> Action { return when ? SCMP_ACT_ERRNO(error) : SCMP_ACT_ALLOW; };
  const auto trap = [&](bool when, unsigned unsupervised = 0) -> Action {
    return when && plan.supervised ? SCMP_ACT_NOTIFY : refuse(when && unsupervised != 0, unsupervised);
  };
  const Action always = trap(true);
  const Action files = trap(plan.traps_files());
  const Action metadata = plan.traps_files() ? always : refuse(plan.nothing_writable, EACCES);
  const Action datagrams = trap(!plan.network_open);
  const Action relayed = trap(plan.relay_udp);
  const Action signals = trap(!plan.landlock_sees_signals());
  const Arguments any = Arguments::any();

  std::vector<SyscallRule> rules;
  std::size_t traps = 0;
  const auto add = [&](int number, Action action, const Arguments& arguments, MayContinue may_continue) {
    // libseccomp gives a negative number to a call that this architecture lacks.
    if (number >= 0 && action != SCMP_ACT_ALLOW) rules.push_back({number, action, arguments, may_continue, traps});
    if (may_continue != nullptr) ++traps;
  };
#define TRAP(number, when, arguments, handler, may_continue) add(number, when, arguments, may_continue);
#define REFUSE(number, when, arguments, error) add(number, refuse(when, error), arguments, nullptr);
#include "child/syscalls.def"
  return rules;
}

}  // namespace cordon
