#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "policy/build/live_grants.h"
#include "supervisor/service.h"

namespace cordon {

// The command's policy as `cordon allow` changes it: always the launch's, widened by a list of grants.
class LivePolicy : public Service {
 public:
  // Every policy is kept until the run ends, since a handler may still be using it.
  static constexpr std::size_t kMostChanges = 1000;

  explicit LivePolicy(Session& session);

  // On any thread. The result lives as long as the run.
  const Policy& current() const;

  // These are for the main thread. `set` takes settled grants; it throws Error, and has then changed nothing.
  const LiveGrants& grants() const { return grants_; }
  void set(LiveGrants grants);

  void finish(RunOutcome& outcome) override { outcome.live_grants = grants_; }

 private:
  bool was_ever_writable(const std::string& path) const;

  Session& session_;
  LiveGrants grants_;
  std::vector<std::shared_ptr<const Policy>> policies_;
  std::atomic<const Policy*> current_ = &session_.policy;
  mutable std::mutex mutex_;
  std::vector<Grant> ever_writable_;
};

const Policy& current_policy(const Session& session);

// How a command names the run.
std::string run_label(const PreparedRun& run);

}  // namespace cordon
