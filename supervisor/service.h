#pragma once

#include <map>
#include <memory>
#include <vector>

#include "broker/broker.h"
#include "supervisor/run.h"
#include "supervisor/sandbox.h"
#include "supervisor/sessions/session_control.h"

namespace cordon {

class Proxy;

// The command's policy, and each of its tools'.
std::vector<const Policy*> all_policies(const Policy& command);
bool anyone_writes(const Policy& command, const std::string& path);
std::map<const Policy*, Plan> all_plans(const PreparedRun& run);

// Something that the supervisor provides for as long as a run lasts. Each is a row of services/services.cpp.
class Service {
 public:
  virtual ~Service() = default;

  // For the command's sandbox, and on other threads for each tool's. `sandbox` has no pid yet.
  virtual void equip(const Requester& /*sandbox*/, SandboxServices& /*services*/) {}
  // For the command's sandbox alone.
  virtual void prepare_command(SandboxLaunch& /*launch*/, SandboxServices& /*services*/) {}
  // `cordon allow` has changed the command's policy. On the main thread; `now` lives as long as the run. It may throw
  // Error, and is then called again with the policy as it was.
  virtual void follow_policy(const Policy& /*now*/) {}
  // The command's sandbox has ended. No thread of this service may be left afterwards.
  virtual void stop() {}
  // Every service has stopped, and no process is left. This one is destroyed next.
  virtual void finish(RunOutcome& /*outcome*/) {}
};

// What the services of one run, and the handlers of its requests, share. It is fixed once the command starts.
struct Session {
  const PreparedRun& run;
  const ProcessState& process;  // what the command starts from
  RunLog& log;
  SessionControl& control;  // for the main thread alone
  const Policy& policy = run.policy;
  const HostEnv& host = run.host;
  const Approver approver = control.approver();
  Writable writable = std::bind_front(anyone_writes, std::cref(policy));  // the first service adds the live grants
  const std::map<const Policy*, Plan> plans = all_plans(run);
  Proxy* proxy = nullptr;
  std::vector<std::unique_ptr<Service>> services;

  // Throws Error if this run has no such service.
  template <typename Wanted>
  Wanted& service() const {
    for (const std::unique_ptr<Service>& each : services) {
      if (auto* found = dynamic_cast<Wanted*>(each.get())) return *found;
    }
    throw Error("bad-request", "this run does not serve that request", "", kExitDenied);
  }

  SandboxServices equip(const Requester& sandbox) const;
};

// In the order of the table; they stop and finish in reverse. Throws Error, and leaves in `session` those that started.
void start_services(Session& session);

}  // namespace cordon
