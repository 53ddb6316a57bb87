#include "supervisor/approvals/queue.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <iterator>

#include "audit/redact.h"
#include "base/error.h"
#include "base/random.h"
#include "policy/build/approval_backends.h"
#include "policy/build/live_grants.h"
#include "policy/rules/ceiling.h"

namespace cordon {
namespace {

constexpr std::size_t kMostRecordedKeys = 10000;
constexpr std::size_t kMostWarnings = 8;

using Source = ApprovalAnswer::Source;

ApprovalAnswer denied_by(Source source) {
  return {.source = source};
}

Moment in_seconds(unsigned seconds) {
  return SteadyClock::now() + std::chrono::seconds(seconds);
}

bool any_covers(const std::vector<Permission>& permissions, const Permission& wanted) {
  return std::ranges::any_of(permissions, [&](const Permission& held) { return held.covers(wanted); });
}

}  // namespace

ApprovalQueue::ApprovalQueue(const Policy& policy, const HostEnv& host, EventSink& events, QueueOptions options)
    : policy_(policy),
      settings_(policy.approvals),
      upstream_(policy.network.upstream),
      host_(host),
      events_(events),
      options_(std::move(options)),
      saved_(load_saved_approvals(host, options_.workspace)),
      wake_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!wake_) throw_errno("out-of-resources", "make the approval queue");
}

Approver ApprovalQueue::approver() {
  return [this](const ApprovalRequest& request, const std::function<void(bool)>& reply) {
    if (!post([this, request, reply] { begin(request, reply); })) reply(false);
  };
}

bool ApprovalQueue::post(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  if (closed_) return false;
  posted_.push_back(std::move(work));
  ::eventfd_write(wake_.get(), 1);
  return true;
}

void ApprovalQueue::run_posted() {
  std::vector<std::function<void()>> work;
  {
    const std::lock_guard lock(mutex_);
    eventfd_t ignored = 0;
    ::eventfd_read(wake_.get(), &ignored);
    work.swap(posted_);
  }
  for (const auto& piece : work) piece();
}

void ApprovalQueue::add_to(Poller& poller) {
  settle([now = SteadyClock::now()](const Waiting& waiting) { return waiting.inquiry.deadline <= now; },
         denied_by(Source::timeout));
  for (const Waiting& waiting : waiting_) poller.wake_at(waiting.inquiry.deadline);
  poller.on_readable(wake_.get(), [this] { run_posted(); });
}

void ApprovalQueue::begin(const ApprovalRequest& request, const std::function<void(bool)>& reply) {
  const std::string backend = backend_name(settings_, request.route);
  const unsigned usual = settings_.defaults.timeout_seconds.value_or(kUsualSeconds);
  const unsigned seconds =
      request.route.timeout_seconds.value_or(find_backend(settings_, backend).timeout_seconds.value_or(usual));
  const Done done = [this, request, reply](const ApprovalAnswer& answer) {
    record(request, answer);
    reply(answer.approved);
  };
  try {
    require_within_ceiling(policy_, Feature::approvals, Permission::asked_by(request).as_grant());
  } catch (const Error& refusal) {
    if (warnings_.size() < kMostWarnings) warnings_.insert(std::string("nobody was asked: ") + refusal.what());
    return done(denied_by(Source::ceiling));
  }
  ask(backend, {request, in_seconds(seconds), done});
}

void ApprovalQueue::ask(const std::string& backend, Inquiry inquiry) {
  if (closed_) return inquiry.done(denied_by(Source::run_ended));
  const ApprovalBackend& setting = find_backend(settings_, backend);
  if (inquiry.in_chain && setting.timeout_seconds)
    inquiry.deadline = std::min(inquiry.deadline, in_seconds(*setting.timeout_seconds));
  if (setting.type == ApprovalBackend::Type::chain) return ask_chain(setting, 0, inquiry);
  if (setting.type == ApprovalBackend::Type::webhook) return ask_webhook(backend, inquiry);
  ask_person(std::move(inquiry));
}

void ApprovalQueue::ask_chain(const ApprovalBackend& chain, std::size_t index, const Inquiry& inquiry) {
  const Done next = [this, &chain, index, inquiry](const ApprovalAnswer& answer) {
    const bool decided = answer.approved == chain.any_suffices;
    if (decided || index + 1 == chain.backends.size()) return inquiry.done(answer);
    ask_chain(chain, index + 1, inquiry);
  };
  ask(chain.backends.at(index), {inquiry.request, inquiry.deadline, next, true});
}

void ApprovalQueue::ask_webhook(const std::string& name, const Inquiry& inquiry) {
  const auto done = at_webhooks_.insert(at_webhooks_.end(), inquiry.done);
  const auto conclude = [this, name, done](const WebhookReply& reply) {
    if (!reply.failure.empty() && warnings_.size() < kMostWarnings)
      warnings_.insert("the approval backend " + name + " failed, which counts as a no: " + reply.failure);
    const Done finish = std::move(*done);
    at_webhooks_.erase(done);
    finish({.approved = reply.approved, .backend = name});
  };
  try {
    if (!webhooks_) webhooks_.emplace(upstream_, host_);
  } catch (const Error& error) {
    return conclude({.failure = error.what()});
  }
  webhooks_->post(find_backend(settings_, name).url,
                  webhook_request_body(inquiry.request, options_.run_id, options_.workspace), inquiry.deadline,
                  [this, conclude](const WebhookReply& reply) { post([conclude, reply] { conclude(reply); }); });
}

void ApprovalQueue::ask_person(Inquiry inquiry) {
  Permission permission = Permission::asked_by(inquiry.request);
  if (any_covers(saved_, permission)) return inquiry.done({true, ApprovalScope::always, "", Source::remembered});
  if (any_covers(for_run_, permission)) return inquiry.done({true, ApprovalScope::run, "", Source::remembered});
  std::erase_if(once_, [now = SteadyClock::now()](const Once& once) { return once.until < now; });
  const auto repeats = [&](const Once& once) {
    return once.permission == permission && once.asker == inquiry.request.asker;
  };
  if (std::ranges::any_of(once_, repeats)) return inquiry.done({true, ApprovalScope::once, "", Source::remembered});
  if (!options_.person_expected) return inquiry.done(denied_by(Source::no_backend));
  // Each launch and each HTTP request has effects of its own, so one "once" must not cover two.
  const bool folds = permission.kind == ApprovalKind::path || permission.kind == ApprovalKind::host;
  const auto twin = std::ranges::find_if(waiting_, [&](const Waiting& waiting) {
    return folds && waiting.permission == permission && waiting.inquiry.request.operation == inquiry.request.operation;
  });
  const bool is_new = twin == waiting_.end();
  if (waiting_.size() >= kMostWaiting || (is_new && (is_pausing() || pending().size() >= kMostPrompts)))
    return inquiry.done(denied_by(Source::rate_limit));
  if (!is_new) inquiry.deadline = twin->inquiry.deadline;
  waiting_.push_back({is_new ? random_hex(4) : twin->id, std::move(permission), std::move(inquiry)});
}

bool ApprovalQueue::is_pausing() {
  std::erase_if(refusals_, [now = SteadyClock::now()](Moment refusal) { return refusal + kPause < now; });
  return refusals_.size() >= kMostRefusals;
}

std::vector<PendingApproval> ApprovalQueue::pending() const {
  std::vector<PendingApproval> list;
  for (const auto& [id, permission, inquiry] : waiting_) {
    if (std::ranges::count(list, id, &PendingApproval::id) > 0) continue;
    const auto left = std::chrono::ceil<std::chrono::seconds>(inquiry.deadline - SteadyClock::now());
    list.push_back({id, inquiry.request, left.count()});
  }
  return list;
}

std::optional<ApprovalScope> ApprovalQueue::answer(const std::string& id, ApprovalAnswer answer) {
  const auto found = std::ranges::find(waiting_, id, &Waiting::id);
  if (found == waiting_.end()) return std::nullopt;
  const Permission permission = found->permission;
  if (!answer.approved) answer.scope = ApprovalScope::once;
  const bool lasts = answer.scope != ApprovalScope::once;
  if (lasts) remember(*found, answer);
  if (answer.approved && !lasts && permission.kind == ApprovalKind::path && permission.operation == Operation::read)
    once_.push_back({permission, found->inquiry.request.asker, SteadyClock::now() + kOnceLasts});
  if (!answer.approved) refusals_.push_back(SteadyClock::now());
  settle(
      [&](const Waiting& waiting) {
        return waiting.id == id || (lasts && permission.covers(waiting.permission)) ||
               (!answer.approved && permission == waiting.permission);
      },
      answer);
  if (is_pausing()) settle([](const Waiting&) { return true; }, denied_by(Source::rate_limit));
  return answer.scope;
}

void ApprovalQueue::remember(const Waiting& waiting, ApprovalAnswer& answer) {
  // A saved path or host becomes a grant, about which the rest of a chain would never be asked again.
  if (waiting.inquiry.in_chain) answer.scope = ApprovalScope::run;
  try {
    if (answer.scope == ApprovalScope::always) save_approval(host_, options_.workspace, waiting.permission);
  } catch (const Error& error) {
    warnings_.insert(std::string("an approval was not saved, and held for this run only: ") + error.what());
    answer.scope = ApprovalScope::run;
  }
  (answer.scope == ApprovalScope::always ? saved_ : for_run_).push_back(waiting.permission);
}

std::vector<Permission> ApprovalQueue::forget(const Revocation& revocation) {
  const auto taken = [&](const Permission& permission) { return revocation.takes(permission.as_grant()); };
  std::vector<Permission> forgotten;
  std::ranges::copy_if(for_run_, std::back_inserter(forgotten), taken);
  std::erase_if(for_run_, taken);
  std::erase_if(saved_, taken);
  return forgotten;
}

void ApprovalQueue::settle(const std::function<bool(const Waiting&)>& chosen, const ApprovalAnswer& answer) {
  // Taken out first, since the next member of a chain may add to the list.
  std::list<Waiting> settled;
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    const auto current = entry++;
    if (chosen(*current)) settled.splice(settled.end(), waiting_, current);
  }
  for (const Waiting& waiting : settled) {
    if (options_.on_settled) options_.on_settled(waiting.id, answer);
    waiting.inquiry.done(answer);
  }
}

void ApprovalQueue::record(const ApprovalRequest& request, const ApprovalAnswer& answer) {
  if (recorded_.size() == kMostRecordedKeys) recorded_.clear();
  if (answer.source == Source::remembered && !recorded_.insert(request.operation.name() + ' ' + request.target).second)
    return;
  const std::string target = request.kind == ApprovalKind::command    ? redact_argv({"sh", "-c", request.target}).back()
                             : request.kind == ApprovalKind::endpoint ? redact_url(request.target)
                                                                      : request.target;
  events_.record(
      Event("approval")
          .text("kind", approval_kind_name(request.kind))
          .text("operation", request.operation.name())
          .text("target", target)
          .text("asker", request.asker.text())
          .flag("approved", answer.approved)
          .text("scope", scope_name(answer.scope))
          .text("backend", answer.source_name())
          .list("rights", answer.approved ? right_texts(Permission::asked_by(request).as_grant()) : Strings{}));
}

void ApprovalQueue::expect_nobody() {
  options_.person_expected = false;
  settle([](const Waiting&) { return true; }, denied_by(Source::no_backend));
}

void ApprovalQueue::close() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
  }
  webhooks_.reset();
  run_posted();
  settle([](const Waiting&) { return true; }, denied_by(Source::run_ended));
  for (const Done& done : std::exchange(at_webhooks_, {})) done(denied_by(Source::run_ended));
}

}  // namespace cordon
