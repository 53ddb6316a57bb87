#include "supervisor/traps/server.h"

#include <sys/syscall.h>

#include <algorithm>
#include <chrono>
#include <future>

#include "base/interruption.h"
#include "base/process_table.h"
#include "child/kernel_abi.h"
#include "child/preload/mark.h"
#include "supervisor/traps/receivers.h"

namespace cordon {
namespace {

constexpr std::size_t kMostRememberedThreads = 16;

Reply run_blocking(const Call& call, const std::function<Reply()>& work) {
  try {
    enter_nested_rulesets(call);
    return work();
  } catch (const CallError& failure) {
    return Reply::fail(failure.error);
  } catch (const std::exception&) {
    return Reply::fail(ENOMEM);
  }
}

// A thread's own name says little: "Bun Pool 0".
Asker asker_of(Call& call) {
  try {
    const pid_t process = call.process();
    return {process_facts(process).value_or(ProcessFacts{}).name, process};
  } catch (const CallError&) {
    return {"", call.thread()};
  }
}

}  // namespace

TrapIndex::TrapIndex(const TrapPlan& plan) {
  for (SyscallRule& rule : syscall_rules(plan)) {
    if (const int number = rule.number; rule.traps()) rules_.emplace(number, std::move(rule));
  }
}

const SyscallRule* TrapIndex::find(const seccomp_data& call) const {
  for (auto [entry, end] = rules_.equal_range(call.nr); entry != end; ++entry) {
    if (entry->second.arguments.match(call)) return &entry->second;
  }
  return nullptr;
}

void TrapServer::serve(const std::atomic<bool>& stopping) {
  Receivers(listener_.get(), context_.private_cwd, std::bind_front(&TrapServer::handle, this)).manage(stopping);
}

void TrapServer::handle(const seccomp_notif& notification) {
  std::shared_ptr<TaskHandles> known;
  {
    const std::lock_guard lock(handles_mutex_);
    const auto found = std::ranges::find(handles_, static_cast<pid_t>(notification.pid),
                                         [](const auto& entry) { return entry.first; });
    if (found != handles_.end()) {
      known = std::move(found->second);
      handles_.erase(found);
    }
  }
  const SyscallRule* rule = index_.find(notification.data);
  Call call(listener_.get(), notification, std::move(known),
            rule != nullptr && rule->may_continue(context_.plan, notification.data));
  if (rule == nullptr) return answer(call, Reply::fail(ENOSYS));
  if (call.may_continue() && handlers_.is_plain_read(context_, call)) return answer(call, Reply::proceed());
  dispatch(call, handlers_.by_row.at(rule->handler));
}

void TrapServer::dispatch(Call& call, Handler handler) {
  std::optional<Refusal> refusal;
  std::optional<Reply> reply = attempt(call, handler, refusal);
  if (!reply && may_ask(*refusal)) {
    return leave_waiting(call, false,
                         [this, handler, first = *refusal](Call& waiting, const std::atomic<bool>& given_up) {
                           return delivered_once(waiting, ask_and_retry(waiting, handler, first, given_up));
                         });
  }
  if (!reply) reply = refuse(call, *refusal);
  if (reply->kind != Reply::Kind::blocking) return answer(call, delivered_once(call, std::move(*reply)));
  leave_waiting(call, true, [this, work = std::move(reply->work)](Call& waiting, const std::atomic<bool>&) {
    return delivered_once(waiting, run_blocking(waiting, work));
  });
}

// A change that has been made must not look interrupted, or it would be made again.
Reply TrapServer::delivered_once(const Call& call, Reply reply) const {
  const bool made = reply.kind == Reply::Kind::result && (reply.value >= 0 || reply.value == -EINPROGRESS);
  if (made && !reply.repeatable && context_.plan.landlock_abi < abi::kAfterLinux618) call.let_caller_run();
  return reply;
}

void TrapServer::answer(Call& call, Reply reply) {
  if (std::shared_ptr<TaskHandles> handles = call.take_handles()) {
    const std::lock_guard lock(handles_mutex_);
    if (handles_.size() == kMostRememberedThreads) handles_.erase(handles_.begin());
    handles_.emplace_back(call.thread(), std::move(handles));
  }
  call.answer(std::move(reply));
}

void TrapServer::leave_waiting(Call& call, bool interruptible, WaitingCalls::Work work) {
  call.take_handles();  // it needs no descriptors while it waits
  waiting_.start(std::move(call), interruptible, std::move(work));
}

std::optional<Reply> TrapServer::attempt(Call& call, Handler handler, std::optional<Refusal>& refusal) {
  std::optional<Reply> reply;
  refusal.reset();
  call.grant_threads = context_.grant_threads.get();
  while (!reply && !refusal) {
    try {
      call.claims.begin();
      call.nested_rulesets.clear();
      handlers_.before_each(context_, call);
      reply = handler(context_, call);
    } catch (const Restart&) {
      if (thread_is_ending() || !call.is_pending()) reply = Reply::fail(EINTR);
    } catch (const CallError& failure) {
      reply = Reply::fail(failure.error);
    } catch (const Refusal& refused) {
      refusal = refused;
    } catch (const std::exception&) {
      reply = Reply::fail(ENOMEM);
    }
    if (const auto& journal = context_.services.journal; journal && journal->after_call) journal->after_call();
  }
  call.claims.release();
  return reply;
}

Reply TrapServer::refuse(const Call& call, const Refusal& refusal) const {
  context_.services.on_denial(refusal.denial, call.thread());
  const bool marked = call.number() == SYS_openat && call.argument(4) == kOpenMark &&
                      (call.integer(2) & (O_ACCMODE | O_CREAT | O_TRUNC)) == 0;
  return Reply::fail(marked && refusal.error == EACCES ? kRefusalSeen : refusal.error);
}

bool TrapServer::may_ask(const Refusal& refusal) const {
  return context_.services.approver && refusal.denial.verdict.approvable &&
         context_.services.worth_asking(refusal.denial);
}

Reply TrapServer::ask_and_retry(Call& call, Handler handler, Refusal refusal, const std::atomic<bool>& given_up) {
  constexpr std::size_t kMostQuestions = 4;
  const Asker asker = asker_of(call);
  while (may_ask(refusal) && call.approved.size() < kMostQuestions) {
    auto answer = std::make_shared<std::promise<bool>>();
    std::future<bool> approved = answer->get_future();
    context_.services.approver({.kind = ApprovalKind::path,
                                .operation = refusal.denial.operation,
                                .target = refusal.denial.target,
                                .asker = asker,
                                .reason = refusal.denial.verdict.reason},
                               [answer](bool yes) { answer->set_value(yes); });
    while (!given_up && approved.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
    }
    if (given_up || !approved.get()) break;
    // The path is resolved afresh, and counts as approved only if it still leads to what the person saw.
    call.approved.emplace_back(refusal.denial.target,
                               refusal.access == Access::write ? Access::readwrite : refusal.access);
    std::optional<Refusal> again;
    if (std::optional<Reply> reply = attempt(call, handler, again)) {
      return reply->kind == Reply::Kind::blocking ? run_blocking(call, reply->work) : std::move(*reply);
    }
    refusal = std::move(*again);
  }
  return refuse(call, refusal);
}

}  // namespace cordon
