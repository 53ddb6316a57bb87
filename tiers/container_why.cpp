#include "tiers/container_why.h"

#include <ranges>

#include "base/path.h"

namespace cordon {
namespace {

const Origin kOrigin = Origin::own("the container tier");

// Empty if no mount shows it. Inner mounts come later, and cover what the outer ones show.
std::optional<MountKind> mount_showing(const std::vector<Mount>& mounts, const std::string& path) {
  for (const Mount& outer : mounts) {
    if (!is_within(path, outer.source)) continue;
    const std::string inside = outer.target + path.substr(outer.source.size());
    for (const Mount& inner : std::views::reverse(mounts)) {
      if (is_within(inside, inner.target)) return is_within(path, inner.source) ? inner.kind : MountKind::empty;
    }
  }
  return std::nullopt;
}

Verdict path_verdict(const ContainerPlan& plan, const std::string& path, bool writes) {
  const std::optional<MountKind> kind = mount_showing(plan.mounts.mounts, path);
  if (!kind) return {false, Rule::not_mounted, "the host's file is not in the container", kOrigin};
  if (kind == MountKind::empty) return {false, Rule::hidden, "covered by an empty mount", kOrigin};
  if (kind == MountKind::read_only && writes) return {false, Rule::read_only_mount, "mounted read-only", kOrigin};
  return {true, Rule::mounted, "mounted in the container", kOrigin};
}

}  // namespace

Answer answer_for_container(const ContainerPlan& plan, const Question& question) {
  if (question.subject == Question::Subject::path || question.subject == Question::Subject::socket) {
    const std::string path = canonical_path(question.target);
    return {path,
            path_verdict(plan, path, question.subject == Question::Subject::socket || question.access != Access::read)};
  }
  if (question.subject != Question::Subject::host)
    return {question.target, {true, Rule::not_brokered, "it runs in the container", kOrigin}};
  const bool connected = plan.network != "none";
  return {question.target,
          {connected, connected ? Rule::network_open : Rule::network_off, "the container's network is " + plan.network,
           kOrigin}};
}

}  // namespace cordon
