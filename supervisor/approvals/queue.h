#pragma once

#include <list>
#include <mutex>
#include <set>
#include <unordered_set>

#include "audit/event.h"
#include "base/fd.h"
#include "policy/build/permissions.h"
#include "policy/rules/policy.h"
#include "supervisor/approvals/answers.h"
#include "supervisor/approvals/webhook.h"

namespace cordon {

// A request that waits for a person.
struct PendingApproval {
  std::string id;
  ApprovalRequest request;
  std::int64_t seconds_left = 0;
};

struct QueueOptions {
  std::string run_id;
  std::string workspace;  // under which "always" is saved
  bool person_expected = true;
  // Called when a request no longer waits for a person.
  std::function<void(const std::string& id, const ApprovalAnswer&)> on_settled;
};

// Takes requests from any thread, and does everything else on the one that calls add_to().
class ApprovalQueue {
 public:
  static constexpr unsigned kUsualSeconds = 120;
  static constexpr std::size_t kMostPrompts = 64;
  static constexpr std::size_t kMostWaiting = 1024;
  // After this many noes within the pause, no prompt is shown until the oldest of them is that far back.
  static constexpr std::size_t kMostRefusals = 10;
  static constexpr std::chrono::seconds kPause{60};
  // A program often opens a file twice to read it once. One "once" covers the same process for this long.
  static constexpr std::chrono::seconds kOnceLasts{2};

  ApprovalQueue(const Policy& policy, const HostEnv& host, EventSink& events, QueueOptions options);

  Approver approver();
  void add_to(Poller& poller);

  // Oldest first, with identical requests folded into one.
  std::vector<PendingApproval> pending() const;
  // The scope that took effect. Empty if nothing waits under that id.
  std::optional<ApprovalScope> answer(const std::string& id, ApprovalAnswer answer);

  // The answers that hold for the rest of this run, and are not saved.
  const std::vector<Permission>& for_run() const { return for_run_; }
  // Saved answers are forgotten too. Returns those of for_run().
  std::vector<Permission> forget(const Revocation& revocation);

  // Denies what waits for a person, now and from now on.
  void expect_nobody();
  // Denies all that waits, and all that comes later.
  void close();
  Strings warnings() const { return {warnings_.begin(), warnings_.end()}; }

 private:
  using Done = std::function<void(const ApprovalAnswer&)>;
  struct Inquiry {
    ApprovalRequest request;
    Moment deadline;
    Done done;
    bool in_chain = false;
  };
  struct Waiting {
    std::string id;  // shared by identical requests
    Permission permission;
    Inquiry inquiry;
  };

  struct Once {
    Permission permission;
    Asker asker;
    Moment until;
  };

  bool post(std::function<void()> work);
  void run_posted();
  void begin(const ApprovalRequest& request, const std::function<void(bool)>& reply);
  void ask(const std::string& backend, Inquiry inquiry);
  void ask_chain(const ApprovalBackend& chain, std::size_t index, const Inquiry& inquiry);
  void ask_webhook(const std::string& name, const Inquiry& inquiry);
  void ask_person(Inquiry inquiry);
  void remember(const Waiting& waiting, ApprovalAnswer& answer);
  bool is_pausing();
  void settle(const std::function<bool(const Waiting&)>& chosen, const ApprovalAnswer& answer);
  void record(const ApprovalRequest& request, const ApprovalAnswer& answer);

  const Policy& policy_;
  const ApprovalRules& settings_;
  const UpstreamChoice& upstream_;
  const HostEnv& host_;
  EventSink& events_;
  QueueOptions options_;
  std::vector<Permission> saved_;
  std::vector<Permission> for_run_;
  std::vector<Once> once_;
  std::list<Waiting> waiting_;
  std::list<Done> at_webhooks_;
  std::vector<Moment> refusals_;
  std::unordered_set<std::string> recorded_;
  std::set<std::string> warnings_;

  std::mutex mutex_;
  std::vector<std::function<void()>> posted_;
  bool closed_ = false;  // written only by the polling thread
  Fd wake_;
  std::optional<Webhooks> webhooks_;
};

}  // namespace cordon
