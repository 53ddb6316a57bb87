#include "supervisor/traps/server.h"

#include <poll.h>

#include <chrono>
#include <future>

#include "base/process_table.h"
#include "child/kernel_abi.h"

namespace cordon {
namespace {

constexpr std::size_t kMostRememberedThreads = 64;

Reply run_blocking(const Call& call, const std::function<Reply()>& work) {
  try {
    enter_nested_rulesets(call);
    return work();
  } catch (const CallError& failure) {
    return Reply::fail(failure.error);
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

bool has_hung_up(int listener) {
  pollfd entry{listener, POLLIN, 0};
  return ::poll(&entry, 1, 0) > 0 && (entry.revents & POLLIN) == 0;
}

}  // namespace

std::mutex& handler_mutex() {
  static std::mutex mutex;
  return mutex;
}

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

TrapServer::~TrapServer() {
  if (!assistant_.joinable()) return;
  {
    const std::lock_guard lock(assistant_mutex_);
    crowded_ = false;
    ending_ = true;
  }
  assistant_wake_.notify_one();
  while (!assistant_done_) {
    interrupt(assistant_);
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  assistant_.join();
}

void TrapServer::serve(const std::atomic<bool>& stopping) {
  same_cpu_ = wake_on_same_cpu(true);
  Receiver receiver{.tuner = AffinityTuner()};
  while (!stopping && serve_one(receiver)) {
    const AffinityTuner& tuner = *receiver.tuner;
    if (!tuner.may_stay_tied() || tuner.crowded()) receiver.tie.reset();
    if (tuner.crowded() != crowded_) set_crowded(tuner.crowded());
  }
}

bool TrapServer::serve_one(Receiver& receiver) {
  seccomp_notif notification{};
  if (::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_RECV, &notification) != 0)
    return errno == EINTR || (errno == ENOENT && !has_hung_up(listener_.get()));
  const auto thread = static_cast<pid_t>(notification.pid);
  if (receiver.handles.size() >= kMostRememberedThreads && !receiver.handles.contains(thread)) receiver.handles.clear();
  std::shared_ptr<TaskHandles>& known = receiver.handles[thread];
  if (!known) known = std::make_shared<TaskHandles>();
  const SyscallRule* rule = index_.find(notification.data);
  Call call(listener_.get(), notification, known,
            rule != nullptr && rule->may_continue(context_.plan, notification.data));
  const bool plain_read = call.may_continue() && handlers_.is_plain_read(context_, call);
  if (receiver.tuner) receiver.tuner->note(thread, plain_read, AffinityTuner::Clock::now());
  if (plain_read || rule == nullptr) {
    call.answer(plain_read ? Reply::proceed() : Reply::fail(ENOSYS));
  } else {
    dispatch(receiver, call, handlers_.by_row.at(rule->handler));
  }
  return true;
}

// UNTIL Linux 6.6: this fails.
bool TrapServer::wake_on_same_cpu(bool wanted) const {
  return ::ioctl(listener_.get(), abi::kNotifySetFlags, wanted ? abi::kNotifySyncWakeUp : 0) == 0;
}

void TrapServer::set_crowded(bool crowded) {
  {
    const std::lock_guard lock(assistant_mutex_);
    crowded_ = crowded;
  }
  if (cpu_set_t cpus; ::sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) == 1) return;
  wake_on_same_cpu(!crowded);
  assistant_wake_.notify_one();
  try {
    if (!assistant_.joinable()) assistant_ = std::thread(&TrapServer::assist, this);
  } catch (const std::system_error&) {
    wake_on_same_cpu(true);  // one thread is enough to be right
  }
}

// It inherits the first thread's confinement.
void TrapServer::assist() {
  Receiver receiver;
  for (bool alive = true; alive;) {
    std::unique_lock lock(assistant_mutex_);
    assistant_wake_.wait(lock, [this] { return crowded_ || ending_; });
    alive = !ending_;
    lock.unlock();
    while (alive && crowded_) alive = serve_one(receiver);
  }
  assistant_done_ = true;
}

std::optional<Reply> TrapServer::attempt(Call& call, Handler handler, std::optional<Refusal>& refusal) {
  const std::lock_guard lock(handler_mutex());
  try {
    call.grant_threads = context_.grant_threads.get();
    handlers_.before_each(context_, call);
    return handler(context_, call);
  } catch (const CallError& failure) {
    return Reply::fail(failure.error);
  } catch (const Refusal& refused) {
    refusal = refused;
    return std::nullopt;
  } catch (const std::exception&) {
    return Reply::fail(ENOMEM);
  }
}

Reply TrapServer::refuse(const Call& call, const Refusal& refusal) const {
  context_.services.on_denial(refusal.denial, call.thread());
  return Reply::fail(refusal.error);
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

void TrapServer::leave_waiting(Receiver& receiver, Call& call, bool interruptible, WaitingCalls::Work work) {
  receiver.handles.erase(call.thread());  // they are the waiting thread's now
  receiver.tie.reset();                   // it would inherit this
  waiting_.start(std::move(call), interruptible, std::move(work));
}

void TrapServer::dispatch(Receiver& receiver, Call& call, Handler handler) {
  const std::lock_guard turn(turn_);
  std::optional<Refusal> refusal;
  std::optional<Reply> reply = attempt(call, handler, refusal);
  if (!reply && may_ask(*refusal)) {
    return leave_waiting(receiver, call, false,
                         [this, handler, first = *refusal](Call& waiting, const std::atomic<bool>& given_up) {
                           return ask_and_retry(waiting, handler, first, given_up);
                         });
  }
  if (!reply) reply = refuse(call, *refusal);
  if (reply->kind == Reply::Kind::blocking) {
    return leave_waiting(receiver, call, true,
                         [work = std::move(reply->work)](Call& waiting, const std::atomic<bool>&) {
                           return run_blocking(waiting, work);
                         });
  }
  const bool shares_cpu = receiver.tuner && receiver.tuner->shares_cpu() && same_cpu_ && !crowded_;
  if (reply->kind != Reply::Kind::descriptor || !shares_cpu) return call.answer(*reply);
  if (!receiver.tie) receiver.tie.emplace(0, ::sched_getcpu());
  call.answer_on_this_cpu(std::move(*reply));
}

}  // namespace cordon
