#include <algorithm>

#include "proxy/proxy.h"
#include "supervisor/service.h"

namespace cordon {
namespace {

class ProxyService : public Service {
 public:
  explicit ProxyService(Session& session)
      : proxy_(Proxy::start({.host = session.host,
                             .port = session.policy.network.proxy_port,
                             .public_dir = session.policy.public_dir(),
                             .writable = session.writable,
                             .events = &session.log,
                             .on_denial = std::bind_front(&RunLog::summarise, &session.log),
                             .on_failure = std::bind_front(&RunLog::undelivered, &session.log),
                             .approver = session.approver})) {
    if (session.policy.network.needs_proxy()) client_ = proxy_->add_client(session.policy.name, session.policy.network);
    session.proxy = proxy_.get();
  }

  void prepare_command(SandboxLaunch& launch, SandboxServices& services) override {
    if (!client_) return;
    for (const auto& [name, value] : client_->environment()) launch.environment[name] = value;
    services.proxy = proxy_hooks(*client_, proxy_->port());
  }

  void stop() override {
    client_.reset();
    proxy_.reset();
  }

 private:
  std::unique_ptr<Proxy> proxy_;
  std::unique_ptr<ProxyClient> client_;
};

}  // namespace

std::unique_ptr<Service> start_proxy(Session& session) {
  const auto needs_proxy = [](const Policy* policy) { return policy->network.needs_proxy(); };
  return std::ranges::any_of(all_policies(session.policy), needs_proxy) ? std::make_unique<ProxyService>(session)
                                                                        : nullptr;
}

}  // namespace cordon
