#include <algorithm>
#include <atomic>

#include "policy/rules/git_environment.h"
#include "proxy/proxy.h"
#include "supervisor/service.h"

namespace cordon {
namespace {

// Stands in for the command's client while its network is off. The command has no proxy variables, so a host that is
// allowed later is reached by diversion alone.
class LateClient final : public ProxyClient {
 public:
  // DNS over TCP, so that a query is a connect that can be diverted.
  Environment environment() const override { return {{"RES_OPTIONS", "use-vc"}}; }
  bool diverts(const IpEndpoint& destination) const override {
    return real != nullptr && real.load()->diverts(destination);
  }
  std::uint16_t expect(std::uint16_t source_port, const IpEndpoint& destination) override {
    return real.load()->expect(source_port, destination);
  }
  void replace_policy(const NetworkPolicy& policy) override { real.load()->replace_policy(policy); }

  std::atomic<ProxyClient*> real = nullptr;
};

class ProxyService : public Service {
 public:
  explicit ProxyService(Session& session) : session_(session) {
    if (std::ranges::none_of(all_policies(session.policy),
                             [](const Policy* each) { return each->network.needs_proxy(); }))
      return;
    start();
    session.proxy = proxy_.get();
    if (session.policy.network.needs_proxy()) client_ = proxy_->add_client(session.policy.name, session.policy.network);
  }

  void prepare_command(SandboxLaunch& launch, SandboxServices& services) override {
    if (client_) {
      for (const auto& [name, value] : client_->environment()) launch.environment[name] = value;
      keep_git_from_storing_token(launch.environment, proxy_->port());
      services.proxy = proxy_hooks(*client_, proxy_->port());
    } else if (session_.policy.network.mode == NetworkMode::off) {
      launch.environment.merge(late_.environment());
      services.proxy = proxy_hooks(late_, 0);
    }
  }

  void follow_policy(const Policy& now) override {
    if (!client_ && now.network.needs_proxy()) {
      if (!proxy_) start();
      client_ = proxy_->add_client(now.name, session_.policy.network);
      late_.real = client_.get();
    }
    if (client_) client_->replace_policy(now.network);
  }

  void stop() override {
    client_.reset();
    proxy_.reset();
  }

 private:
  void start() {
    proxy_ = Proxy::start({.host = session_.host,
                           .port = session_.policy.network.proxy_port,
                           .public_dir = session_.policy.public_dir(),
                           .writable = session_.writable,
                           .events = &session_.log,
                           .on_denial = std::bind_front(&RunLog::summarise, &session_.log),
                           .on_failure = std::bind_front(&RunLog::undelivered, &session_.log),
                           .approver = session_.approver});
  }

  Session& session_;
  std::unique_ptr<Proxy> proxy_;
  std::unique_ptr<ProxyClient> client_;
  LateClient late_;
};

}  // namespace

std::unique_ptr<Service> start_proxy(Session& session) {
  return std::make_unique<ProxyService>(session);
}

}  // namespace cordon
