#include "child/plan.h"

#include <algorithm>

#include "base/path.h"

namespace cordon {

Plan::Plan(const Policy& policy, const HostAbilities& host)
    : TrapPlan{.supervised = host.can_supervise,
               .landlock_abi = std::min(host.landlock_abi, abi::kUdp),  // cordon uses nothing of a later one
               .watch = watch_on_host(policy, host),
               .trap_exec = policy.watch >= Watch::refusals || !brokered_names(policy.commands).empty(),
               .trap_every_socket = !host.can_copy_fds,
               .network_open = policy.network.mode == NetworkMode::open,
               .nothing_writable = policy.files.read_only && policy.tmpdir.empty()},
      launched_(policy) {
  live_->current = &policy;
  // There no open may pass unseen, marked or not.
  if (supervisor_opens_all()) watch = Watch::all;
  trap_directories = watch == Watch::writes && !files().listed_above.empty();
  // Only a socket of the host's can use a granted port, and only Landlock can keep such a socket from sending.
  const bool grants_ports = !policy.network.open_ports.empty() || !policy.network.listen_ports.empty();
  relay_udp = supervised && !network_open && landlock_sees_udp() && (grants_ports || host.refuses_namespaces);
  for (const Grant& grant : files().grants) marks_.push_back(mark(grant));
}

void Plan::replace_policy(std::shared_ptr<const Policy> replacement) const {
  const std::lock_guard lock(live_->mutex);
  live_->current = live_->kept.emplace_back(std::move(replacement)).get();
}

Plan::Marks Plan::marks_of(const Grant& grant) const {
  const std::vector<Grant>& grants = launched_.files.grants;
  const auto found = std::ranges::find_if(grants, [&](const Grant& known) {
    return known.access == grant.access && known.kind == grant.kind && known.executable == grant.executable &&
           known.path == grant.path;
  });
  if (found == grants.end()) return {.guarded = true, .in_landlock = false};
  return marks_.at(static_cast<std::size_t>(found - grants.begin()));
}

Plan::Marks Plan::mark(const Grant& grant) {
  const bool writable = includes(grant.access, Access::write);
  Marks marks;
  for (const Restriction& rule : files().restrictions) {
    if (!rule.affects(grant)) continue;
    marks.guarded = writable;
    if (rule.hiding_in(grant) != Hiding::by_splitting) continue;
    marks.split = true;
    trap_listings = trap_listings || !rule.names_visible;
  }
  if (!writable || grant.kind == GrantKind::device) return marks;
  const auto is_saved_within = [&](const Grant& other) {
    return includes(other.access, Access::write) && (other.kind == GrantKind::tree || other.kind == GrantKind::file) &&
           is_within(other.path, grant.path);
  };
  marks.guarded = marks.guarded || grant.movable || grant.kind == GrantKind::file ||
                  (launched_.rollback.enabled && std::ranges::any_of(files().grants, is_saved_within));
  return marks;
}

// Landlock's rule for a single file or a split tree's pieces stays with the inodes of the start.
bool Plan::landlock_reads(const Grant* grant) const {
  if (grant == nullptr || grant->kind == GrantKind::file) return false;
  const Marks marks = marks_of(*grant);
  return marks.in_landlock && !marks.split;
}

// A tree of the user's is written by the supervisor even where it is not guarded, so that the change is recorded.
bool Plan::landlock_writes(const Grant* grant) const {
  return grant != nullptr && grant->kind != GrantKind::tree && !is_guarded(*grant);
}

bool Plan::holds_unguarded_grant(std::string_view directory) const {
  return std::ranges::any_of(files().grants, [&](const Grant& grant) {
    return includes(grant.access, Access::write) && !is_guarded(grant) && is_within(grant.path, directory);
  });
}

bool Plan::lies_in_unguarded_grant(std::string_view path) const {
  return std::ranges::any_of(files().grants, [&](const Grant& grant) {
    return includes(grant.access, Access::write) && !is_guarded(grant) && grant.covers(path);
  });
}

}  // namespace cordon
