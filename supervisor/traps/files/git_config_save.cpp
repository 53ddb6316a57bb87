#include "supervisor/traps/files/git_config_save.h"

#include <algorithm>
#include <cstdio>

#include "base/path.h"
#include "base/random.h"
#include "policy/rules/git_config.h"

namespace cordon {

Reply replace_git_config(TrapContext& context, Call& call, const Resolved& source, const Resolved& target,
                         const FileDecision& decision) {
  const Grant* source_grant = require_name(context, call, Operation::rename, source);
  require_access(context, call, Operation::read, source, Access::read);
  const auto proposed =
      read_all(open_at(source.parent.get(), source.name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK).get(), kLargestGitConfig);
  const auto present = target.status ? try_read_file(target.name, kLargestGitConfig, target.parent.get()) : "";
  const mode_t mode = target.status ? target.status->st_mode & 0777 : source.status->st_mode & 0644;
  const auto may_be_planted = [&](const std::string& path) {
    const CanonicalPath traced = trace_path(path);
    // A path through /proc means something else to whoever uses it later.
    const auto writable = [&](const std::string& place) {
      return is_within(place, "/proc") || context.services.anyone_writes(place);
    };
    // git also tries these suffixes.
    return writable(traced.path) || std::ranges::any_of(traced.links, writable) || writable(traced.path + ".git") ||
           writable(traced.path + "/.git");
  };
  const auto objection = proposed && present ? git_config_objection(*present, *proposed, may_be_planted)
                                             : "git's config could not be read";
  if (objection) {
    Verdict verdict = explain_file(context.policy.files, decision, Access::write, target.path, false);
    verdict.reason = *objection;
    throw Refusal{{Operation::write, target.path, std::move(verdict)}};
  }
  prepare_change(context, decision.grant, target.path);
  prepare_change(context, source_grant, source.path);
  const std::string fresh = target.name + ".cordon-" + random_hex(8);
  const int parent = target.parent.get();
  checked(act(call, [&] {
    const Fd file = open_at(parent, fresh, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (file && write_all(file.get(), *proposed) && ::fchmod(file.get(), mode) == 0 &&
        ::renameat(parent, fresh.c_str(), parent, target.name.c_str()) == 0) {
      return ::unlinkat(source.parent.get(), source.name.c_str(), 0);
    }
    const int error = errno;
    ::unlinkat(parent, fresh.c_str(), 0);
    errno = error;
    return -1;
  }));
  note_change(context, decision.grant, Operation::git_config, target.path);
  return Reply::done();
}

}  // namespace cordon
