#include <algorithm>

#include "base/path.h"
#include "supervisor/traps/files/guard.h"
#include "supervisor/traps/handlers.h"

namespace cordon {
namespace {

// Only the kernel can execute, so this explains refusals and turns away honest mistakes; Landlock enforces.
Reply vet_exec(TrapContext& context, Call& call, int directory, const std::string& spelling) {
  const Resolved target = spelling.empty() ? resolve_descriptor(call, directory)
                                           : resolve(call, context.keeper, directory, spelling, LastLink::follow);
  if (!target.is(S_IFREG) || is_anonymous(target)) return Reply::proceed();
  const auto& vet = context.services.vet_program;
  if (const auto verdict =
          vet ? vet(base_name(spelling.empty() ? target.path : spelling), *target.status) : std::nullopt) {
    throw Refusal{{Operation::execute, target.path, *verdict}};
  }
  try {
    require_access(context, call, Operation::execute, target, Access::read);
  } catch (Refusal& refusal) {
    refusal.denial.verdict.approvable = false;
    throw;
  }
  const auto executes = [&](const Grant& grant) {
    return grant.executable && includes(grant.access, Access::read) && grant.covers(target.path);
  };
  if (std::ranges::any_of(context.files().grants, executes)) return Reply::proceed();
  throw Refusal{{Operation::execute,
                 target.path,
                 {.rule = Rule::not_in_exec_paths, .reason = "not among the tool's exec_paths"}}};
}

}  // namespace

Reply trap_execve(TrapContext& context, Call& call) {
  return vet_exec(context, call, AT_FDCWD, call.string(0));
}

Reply trap_execveat(TrapContext& context, Call& call) {
  return vet_exec(context, call, call.integer(0), call.string(1));
}

}  // namespace cordon
