#include <algorithm>

#include "audit/write/digest_cache.h"
#include "broker/shim.h"
#include "supervisor/open_url.h"
#include "supervisor/request.h"
#include "supervisor/tool_sandbox.h"

namespace cordon {
namespace {

class ToolService : public Service {
 public:
  explicit ToolService(const Session& session)
      : broker(session.policy, broker_services(session)), policy_(session.policy) {
    install_shims(policy_.shim_dir(), policy_.shims);
  }

  void equip(const Requester& sandbox, SandboxServices& services) override {
    services.vet_program = std::bind_front(&Broker::vet_program, &broker, sandbox.policy->name);
  }

  void prepare_command(SandboxLaunch& launch, SandboxServices& /*services*/) override {
    if (std::ranges::count(policy_.shims, kUrlShim) > 0)
      launch.environment["BROWSER"] = policy_.shim_dir() + "/" + kUrlShim;
  }

  Broker broker;

 private:
  static BrokerServices broker_services(const Session& session) {
    BrokerServices services{.events = &session.log, .approver = session.approver};
    services.launch = [&session](const ToolLaunch& launch) {
      const Requester sandbox{.policy = &launch.tool.policy, .depth = launch.caller.depth + 1};
      return launch_tool(launch, session.plans.at(sandbox.policy), session.equip(sandbox), session.proxy,
                         session.process);
    };
    services.on_denial = std::bind_front(&RunLog::summarise, &session.log);
    services.digest = [&session](int fd) {
      return session.run.options.audit ? executable_digest(session.host.state_dir(), fd) : "";
    };
    services.built_in[kUrlShim] = url_shim_handler(session.policy, session.host, session.writable, session.log);
    return services;
  }

  const Policy& policy_;
};

}  // namespace

std::unique_ptr<Service> start_tools(Session& session) {
  return std::make_unique<ToolService>(session);
}

RequestHandler parse_run(const Message& message) {
  auto parsed = RunRequest::from_fields(message.fields, message.fds.size());
  if (!parsed) return {};
  return [invocation = std::move(*parsed)](Request& request) {
    request.session.service<ToolService>().broker.serve(request.requester, request.channel.get(), invocation,
                                                        std::move(request.fds));
  };
}

}  // namespace cordon
