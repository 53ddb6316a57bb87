#include "rollback/journal.h"
#include "supervisor/service.h"

namespace cordon {
namespace {

class Rollback : public Service {
 public:
  explicit Rollback(const PreparedRun& run)
      : journal_(RollbackJournal::start(run.host.state_dir(), run.id, run.policy.argv, run.policy.workspace,
                                        run.policy.rollback)) {}

  void equip(const Requester& /*sandbox*/, SandboxServices& services) override {
    services.journal = journal_hooks(*journal_);
  }
  void finish(RunOutcome& outcome) override { outcome.rollback_changes = journal_->finish(); }

 private:
  std::unique_ptr<RollbackJournal> journal_;
};

}  // namespace

std::unique_ptr<Service> start_rollback(Session& session) {
  return session.policy.rollback.enabled ? std::make_unique<Rollback>(session.run) : nullptr;
}

}  // namespace cordon
