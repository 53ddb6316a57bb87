#include "supervisor/traps/files/copies.h"

#include "base/file.h"
#include "supervisor/traps/files/held.h"

namespace cordon {
namespace {

constexpr std::size_t kLargestRenamedCopy = std::size_t{1} << 20;

std::optional<Reply> open_copy(TrapContext& context, Call& call, const OpenRequest& request, const Resolved& target,
                               Substitute kind) {
  // A ruleset that the caller has entered could not judge a change to a copy.
  if (request.writes() && !call.nested_rulesets.empty()) return std::nullopt;
  Fd original;
  if (target.status) {
    if (!target.is(S_IFREG) || !target.parent) return std::nullopt;
    // Through the directory that was checked, and under any ruleset that the caller has entered.
    original = Fd(static_cast<int>(act(call, [&] {
      return open_without_links(target.parent.get(), target.name.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY);
    })));
    if (!original) return Reply::fail(errno);
    if (!S_ISREG(status_of(original.get()).value_or(FileStatus{}).st_mode)) return std::nullopt;
  }
  for (const CopyMaker& make : context.services.copies) {
    if (std::optional<Fd> copy = make({kind, target.path, target.links, request.flags, original.get()}))
      return Reply::inject(std::move(*copy), request.has(O_CLOEXEC));
  }
  return std::nullopt;
}

}  // namespace

std::optional<Reply> open_copy_of_hidden(TrapContext& context, Call& call, const OpenRequest& request,
                                         const Resolved& target) {
  if (context.services.copies.empty() || target.error != 0 || request.has(O_DIRECTORY) || target.has_trailing_slash())
    return std::nullopt;
  const Substitute kind = substitute_for(context.files(), target.path, target.links);
  // git would commit the copy and take the real file for unchanged, so the next checkout would destroy that.
  if (kind == Substitute::masked && is_git(call)) return std::nullopt;
  return kind == Substitute::none ? std::nullopt : open_copy(context, call, request, target, kind);
}

std::optional<Reply> open_adjusted_copy(TrapContext& context, Call& call, const OpenRequest& request,
                                        const Resolved& target) {
  if (request.writes() || !target.status || !context.services.adjusts || !context.services.adjusts(target.path))
    return std::nullopt;
  return open_copy(context, call, request, target, Substitute::none);
}

std::optional<Reply> rename_copy(TrapContext& context, const Call& call, const Resolved& source,
                                 const Resolved& target) {
  const auto is_served = [&](const Resolved& file) {
    return file.error == 0 && substitute_for(context.files(), file.path, file.links) == Substitute::served;
  };
  if (source.status || !call.nested_rulesets.empty() || !is_served(source) || !is_served(target)) return std::nullopt;
  for (const CopyMaker& make : context.services.copies) {
    const auto open = [&](const Resolved& file, int flags) {
      return make({Substitute::served, file.path, file.links, flags, -1});
    };
    const std::optional<Fd> from = open(source, O_RDONLY);
    if (!from) continue;
    const auto text = *from ? read_all(from->get(), kLargestRenamedCopy) : std::nullopt;
    if (!text) return Reply::fail(errno);
    const std::optional<Fd> to = open(target, O_WRONLY | O_CREAT | O_TRUNC);
    if (!to) return Reply::fail(EACCES);
    // The next open has the service take what was written.
    const bool saved = *to && write_all(to->get(), *text) && open(target, O_RDONLY).value_or(Fd());
    return saved ? Reply::done() : Reply::fail(errno);
  }
  return std::nullopt;
}

}  // namespace cordon
