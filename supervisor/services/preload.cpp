#include <memory>

#include "child/preload_file.h"
#include "supervisor/service.h"

namespace cordon {
namespace {

class Preload : public Service {
 public:
  explicit Preload(const Session& session) : session_(session) {}

  // Both directories are hidden from every sandbox.
  void equip(const Requester& sandbox, SandboxServices& services) override {
    services.preload =
        PreloadFile::provide(session_.plans.at(sandbox.policy), {session_.host.cache_dir(), session_.host.state_dir()});
  }

 private:
  const Session& session_;
};

}  // namespace

std::unique_ptr<Service> start_preload(Session& session) {
  return session.policy.confined() && session.policy.preload ? std::make_unique<Preload>(session) : nullptr;
}

}  // namespace cordon
