// Sandboxes that are made inside this one.
#include "supervisor/traps/process/nesting.h"

#include "base/process_table.h"
#include "supervisor/traps/handlers.h"

namespace cordon {
namespace {

// A process that enters Landlock by itself is marked by its hard RLIMIT_LOCKS, which children inherit, the kernel
// no longer uses, and the sandbox may not set. Marks count down from here.
constexpr rlim_t kFirstMark = rlim_t{1} << 40;
constexpr std::size_t kMostNestedRulesets = 1024;

}  // namespace

Reply trap_user_namespace(TrapContext& /*context*/, Call& call) {
  const std::string program = process_facts(call.thread()).value_or(ProcessFacts{}).name;
  throw Refusal{{Operation::unshare,
                 program,
                 {.rule = Rule::nested_sandbox, .reason = "a sandbox built on namespaces cannot work inside another"}},
                Access::none,
                EPERM};
}

Reply trap_restrict_self(TrapContext& context, Call& call) {
  if (call.integer(0) < 0) return Reply::proceed();
  // The supervisor could not follow the new ruleset, and would act for the caller outside it.
  if (!context.plan.can_copy_fds()) return Reply::fail(EOPNOTSUPP);
  auto rulesets = call.nested_rulesets;
  rulesets.push_back(std::make_shared<Fd>(call.copy_fd(call.integer(0))));
  if (read_link("/proc/self/fd/" + std::to_string(rulesets.back()->get())) != "anon_inode:[landlock-ruleset]") {
    return Reply::fail(EBADFD);
  }
  const std::lock_guard lock(context.mutex);
  const rlim_t mark = kFirstMark - context.rulesets_entered++;
  const rlimit limit{mark, mark};
  checked(::prlimit(call.thread(), RLIMIT_LOCKS, &limit, nullptr));
  if (context.nested_rulesets.size() == kMostNestedRulesets)
    context.nested_rulesets.erase(std::prev(context.nested_rulesets.end()));
  context.nested_rulesets.emplace(mark, std::move(rulesets));
  return Reply::proceed();
}

void find_nested_rulesets(const TrapContext& context, Call& call) {
  if (context.rulesets_entered == 0) return;
  rlimit limit{};
  checked(::prlimit(call.thread(), RLIMIT_LOCKS, nullptr, &limit));
  if (limit.rlim_max > kFirstMark || limit.rlim_max <= kFirstMark - context.rulesets_entered) return;
  const std::lock_guard lock(context.mutex);
  const auto found = context.nested_rulesets.find(limit.rlim_max);
  // A ruleset that has been forgotten stands as one that cannot be entered, so nothing is done for its processes.
  call.nested_rulesets = found != context.nested_rulesets.end() ? found->second : std::vector<std::shared_ptr<Fd>>(1);
}

}  // namespace cordon
