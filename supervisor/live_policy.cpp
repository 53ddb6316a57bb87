#include "supervisor/live_policy.h"

#include <algorithm>

namespace cordon {

LivePolicy::LivePolicy(Session& session) : session_(session) {
  session.writable = [this, at_launch = session.writable](const std::string& path) {
    return at_launch(path) || was_ever_writable(path);
  };
}

const Policy& LivePolicy::current() const {
  return *current_;
}

// What the sandbox left there stays after a grant is revoked.
bool LivePolicy::was_ever_writable(const std::string& path) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(ever_writable_, [&](const Grant& grant) { return grant.covers(path); });
}

void LivePolicy::set(LiveGrants grants) {
  if (grants == grants_) return;
  if (policies_.size() >= kMostChanges && grants.size() > grants_.size())
    throw Error("too-many-grants", "this run has been widened too often", "restart it with the flags", 1);
  const Policy& before = current();
  const auto now = std::make_shared<const Policy>(widen_policy(session_.policy, session_.host, grants));
  policies_.push_back(now);
  try {
    for (const std::unique_ptr<Service>& service : session_.services) service->follow_policy(*now);
  } catch (const Error&) {
    for (const std::unique_ptr<Service>& service : session_.services) service->follow_policy(before);
    throw;
  }
  {
    const std::lock_guard lock(mutex_);
    for (const Grant& grant : now->files.grants) {
      const auto is_it = [&](const Grant& known) { return known.path == grant.path && known.kind == grant.kind; };
      if (grant.live && includes(grant.access, Access::write) && std::ranges::none_of(ever_writable_, is_it))
        ever_writable_.push_back(grant);
    }
  }
  session_.plans.at(&session_.policy).replace_policy(now);
  current_ = now.get();
  grants_ = std::move(grants);
}

std::unique_ptr<Service> start_live_policy(Session& session) {
  return std::make_unique<LivePolicy>(session);
}

const Policy& current_policy(const Session& session) {
  return session.policy.tier == Tier::sandbox ? session.service<LivePolicy>().current() : session.policy;
}

std::string run_label(const PreparedRun& run) {
  return run.options.name.value_or(run.id.substr(run.id.rfind('-') + 1));
}

}  // namespace cordon
