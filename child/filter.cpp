#include "child/filter.h"

#include <seccomp.h>
#include <sys/mman.h>

#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/file.h"
#include "child/kernel_abi.h"
#include "child/syscalls.h"

namespace cordon {
namespace {

void check(int result) {
  errno = -result;
  if (result < 0) throw_errno("seccomp-failed", "build the seccomp filter");
}

scmp_arg_cmp comparison(const ArgumentTest& test) {
  if (test.kind == ArgumentTest::Kind::masked_equal) return {test.index, SCMP_CMP_MASKED_EQ, test.mask, test.value};
  return {test.index, test.kind == ArgumentTest::Kind::above ? SCMP_CMP_GT : SCMP_CMP_NE, test.value, 0};
}

void add_rule(scmp_filter_ctx context, const SyscallRule& rule) {
  for (const std::vector<ArgumentTest>& tests : rule.arguments.alternatives) {
    std::vector<scmp_arg_cmp> comparisons;
    for (const ArgumentTest& test : tests) comparisons.push_back(comparison(test));
    check(seccomp_rule_add_exact_array(context, rule.action, rule.number, static_cast<unsigned>(comparisons.size()),
                                       comparisons.data()));
  }
}

Filter export_filter(scmp_filter_ctx context) {
  const Fd memory(::memfd_create("filter", MFD_CLOEXEC));
  check(memory ? seccomp_export_bpf(context, memory.get()) : -errno);
  ::lseek(memory.get(), 0, SEEK_SET);
  const std::string bytes = read_all(memory.get(), sizeof(sock_filter) * BPF_MAXINSNS).value_or("");
  check(bytes.empty() ? -EIO : 0);
  // libseccomp cannot compare syscall numbers. This also refuses x32, whose numbers are all high.
  Filter filter{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, abi::kNewestKnownSyscall, 0, 1),
                BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ERRNO(ENOSYS))};
  const std::size_t prologue = filter.size();
  filter.resize(prologue + bytes.size() / sizeof(sock_filter));
  std::memcpy(filter.data() + prologue, bytes.data(), bytes.size());
  return filter;
}

}  // namespace

Filter compile_filter(const TrapPlan& plan) {
  const std::unique_ptr<void, void (*)(scmp_filter_ctx)> context(seccomp_init(SCMP_ACT_ALLOW), seccomp_release);
  if (!context) throw Error("seccomp-failed", "cannot start a seccomp filter", "free some memory");
  check(seccomp_attr_set(context.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)));
  for (const SyscallRule& rule : syscall_rules(plan)) add_rule(context.get(), rule);
  // The filter runs for each of these, so they are tested first.
  for (const int call : {SCMP_SYS(openat), SCMP_SYS(ioctl)}) check(seccomp_syscall_priority(context.get(), call, 255));
  return export_filter(context.get());
}

}  // namespace cordon
