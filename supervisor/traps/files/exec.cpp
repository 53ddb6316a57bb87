#include <algorithm>

#include "base/path.h"
#include "supervisor/traps/exec_log.h"
#include "supervisor/traps/files/guard.h"
#include "supervisor/traps/handlers.h"

namespace cordon {
namespace {

// Only the kernel can execute, so this explains refusals and turns away honest mistakes; Landlock enforces.
void require_executable(TrapContext& context, Call& call, const Resolved& target, const std::string& spelling) {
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
  if (std::ranges::any_of(context.files().grants, executes)) return;
  if (const Grant* grant = decide_file(context.files(), target.path, Access::read).grant;
      grant != nullptr && grant->live) {
    throw Refusal{{Operation::execute,
                   target.path,
                   {.rule = Rule::not_granted,
                    .reason = "a grant during the run lets it be read, but not executed",
                    .origin = grant->origin,
                    .fix = {grant->is_tree() ? Fix::read : Fix::read_file, grant->path}}}};
  }
  throw Refusal{{Operation::execute,
                 target.path,
                 {.rule = Rule::not_in_exec_paths, .reason = "not among the tool's exec_paths"}}};
}

// `path` is the argument that holds it, and argv follows.
Reply vet_exec(TrapContext& context, Call& call, int directory, int path) {
  const std::string spelling = call.string(path);
  const Resolved target = spelling.empty() ? resolve_descriptor(call, directory)
                                           : resolve(call, context.keeper, directory, spelling, LastLink::follow);
  if (!target.is(S_IFREG)) return Reply::proceed();
  if (!is_anonymous(target)) require_executable(context, call, target, spelling);
  if (ExecLog* log = context.services.exec_log; log != nullptr && (target.status->st_mode & 0111) != 0)
    log->note(call, context.keeper, target.path, call.argument(path + 1));
  return Reply::proceed();
}

}  // namespace

Reply trap_execve(TrapContext& context, Call& call) {
  return vet_exec(context, call, AT_FDCWD, 0);
}

Reply trap_execveat(TrapContext& context, Call& call) {
  return vet_exec(context, call, call.integer(0), 1);
}

}  // namespace cordon
