#include "supervisor/export/sender.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <future>
#include <memory>
#include <random>
#include <set>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include "audit/export/outbox.h"
#include "base/file.h"
#include "base/subprocess.h"
#include "policy/build/network_rules.h"

namespace cordon {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Outcome = Delivery::Outcome;

constexpr auto kBatchDelay = 1s;
constexpr auto kPatienceAfterRun = 15s;
constexpr std::chrono::milliseconds kFirstBackoff = 500ms;
constexpr std::chrono::milliseconds kLongestBackoff = 60s;

std::unique_ptr<HttpClient> start_client(const Collector& collector, HostEnv host) {
  NetworkPolicy policy;
  resolve_parent_proxies(host, policy);
  policy.open_ports.push_back({collector.url.server.port, collector.url.server.port, Origin::own("the collector")});
  if (!collector.ca_file.empty()) host.variables["SSL_CERT_FILE"] = collector.ca_file;
  return HttpClient::start(policy, host, collector.identity);
}

class Sender {
 public:
  // `by_hand` waits for other senders, and tries again what the collector rejected.
  Sender(const Collector& collector, const HostEnv& host, bool by_hand)
      : collector_(collector),
        store_(host.state_dir()),
        outbox_(host.state_dir()),
        client_(start_client(collector, host)),
        by_hand_(by_hand) {}

  SyncReport report;

  // Goes once through the outbox. Returns how long to wait if that has to be done again.
  std::optional<std::chrono::milliseconds> pass() {
    report.open = report.unsent = {};
    failure_ = "";
    Strings ids = outbox_.waiting();
    for (; ids.size() > kMostWaitingRuns; ids.erase(ids.begin())) {
      if (const auto entry = outbox_.take(ids.front(), false)) give_up(*entry);
    }
    std::optional<std::chrono::milliseconds> wait;
    if (const OutboxStatus status = outbox_.status(); !ids.empty() && status.not_before > std::time(nullptr)) {
      wait = std::chrono::seconds(status.not_before - std::time(nullptr));
      failure_ = status.failure;
    }
    for (const std::string& id : ids) {
      if (!wait) wait = send_run(id);
      if (wait) report.unsent.push_back(id);
    }
    if (!wait) backoff_ = kFirstBackoff;
    if (!wait && failure_.empty() && report.unsent.empty()) outbox_.set_status({.given_up = outbox_.status().given_up});
    return wait;
  }

  const std::string& failure() const { return failure_; }

 private:
  Delivery post(std::string body) {
    HttpRequest request{.url = collector_.url,
                        .fields = {collector_.headers.begin(), collector_.headers.end()},
                        .body = std::move(body),
                        .deadline = Clock::now() + collector_.timeout};
    request.fields.emplace_back("Content-Type", "application/json");
    const auto reply = std::make_shared<std::promise<HttpReply>>();
    client_->send(request, [reply](HttpReply answer) { reply->set_value(std::move(answer)); });
    const HttpReply answer = reply->get_future().get();
    return read_delivery(answer, std::chrono::system_clock::now());
  }

  void give_up(const OutboxEntry& entry) {
    entry.remove();
    OutboxStatus status = outbox_.status();
    ++status.given_up;
    outbox_.set_status(status);
  }

  void note_failure(const Delivery& delivery) {
    failure_ = fmt::format("{}: {}", collector_.url.origin(), delivery.cause);
    outbox_.set_status({failure_, delivery.retry_after ? std::time(nullptr) + delivery.retry_after->count() : 0,
                        outbox_.status().given_up});
  }

  // Exponential, with jitter.
  std::chrono::milliseconds next_backoff() {
    const auto longest = std::exchange(backoff_, std::min(2 * backoff_, kLongestBackoff)).count();
    return std::chrono::milliseconds(std::uniform_int_distribution(longest / 2, longest)(random_));
  }

  std::optional<std::chrono::milliseconds> send_run(const std::string& id) {
    auto entry = outbox_.take(id, by_hand_);
    if (!entry) return std::nullopt;
    if (!exists(store_.events(id))) {
      give_up(*entry);
      return std::nullopt;
    }
    if (by_hand_ && rejected_.insert(id).second) entry->rejected.clear();
    while (entry->rejected.empty()) {
      const auto batch = read_batch(id, *entry);
      if (!batch) break;
      const Delivery delivery = post(batch->request);
      if (!delivery.cause.empty()) note_failure(delivery);
      if (delivery.outcome == Outcome::retry)
        return std::max<std::chrono::milliseconds>(next_backoff(), delivery.retry_after.value_or(0s));
      if (delivery.outcome == Outcome::rejected) {
        entry->rejected = failure_;
      } else {
        if (!delivery.cause.empty()) report.problems.push_back(fmt::format("run {}: {}", id, failure_));
        report.records += batch->records;
        entry->cursor = batch->next;
      }
      if (batch->last && entry->rejected.empty()) {
        entry->remove();
        report.sent.push_back(id);
        return std::nullopt;
      }
      entry->save();
    }
    if (!entry->rejected.empty()) failure_ = entry->rejected;
    (entry->rejected.empty() ? report.open : report.unsent).push_back(id);
    return std::nullopt;
  }

  // A record that cannot be read holds up no other.
  std::optional<OtlpBatch> read_batch(const std::string& id, OutboxEntry& entry) {
    try {
      return next_batch(store_, id, entry.cursor, collector_.resource);
    } catch (const Error& error) {
      entry.rejected = error.what();
      return std::nullopt;
    }
  }

  const Collector& collector_;
  const AuditStore store_;
  const Outbox outbox_;
  const std::unique_ptr<HttpClient> client_;
  const bool by_hand_;
  std::set<std::string> rejected_;  // runs whose rejection has been set aside once
  std::string failure_;
  std::chrono::milliseconds backoff_ = kFirstBackoff;
  std::minstd_rand random_{std::random_device{}()};
};

// In a fork of a process with threads, so only system calls.
[[noreturn]] void become_sender(int null, char* const* argv, char* const* environment) {
  ::setsid();
  if (::_Fork() != 0) ::_exit(0);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(null, stream);
  ::close_range(STDERR_FILENO + 1, ~0U, 0);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::execve("/proc/self/exe", argv, environment);
  ::_exit(1);
}

}  // namespace

SyncReport sync_records(const Collector& collector, const HostEnv& host, std::chrono::seconds patience) {
  Sender sender(collector, host, true);
  const auto deadline = Clock::now() + patience;
  for (auto wait = sender.pass(); wait && Clock::now() + *wait < deadline; wait = sender.pass())
    std::this_thread::sleep_for(*wait);
  if (!sender.report.unsent.empty()) sender.report.problems.push_back(sender.failure());
  const Outbox outbox(host.state_dir());
  OutboxStatus status = outbox.status();
  sender.report.given_up = std::exchange(status.given_up, 0);
  if (sender.report.given_up > 0) outbox.set_status(status);
  return std::move(sender.report);
}

void follow_run(const Collector& collector, const HostEnv& host, const std::string& id) {
  const AuditStore store(host.state_dir());
  Sender sender(collector, host, false);
  std::optional<Clock::time_point> ended;
  for (;;) {
    if (!ended && !store.is_running(id)) ended = Clock::now();
    const auto wait = sender.pass();
    // Another sender may have had the run in hand, and have stopped short of its end.
    const bool settled = !Outbox(host.state_dir()).holds(id) || std::ranges::count(sender.report.open, id) > 0 ||
                         std::ranges::count(sender.report.unsent, id) > 0;
    const auto due = Clock::now() + wait.value_or(kBatchDelay);
    if (ended && ((!wait && settled) || due > *ended + kPatienceAfterRun)) return;
    while (Clock::now() < due && (ended || store.is_running(id))) std::this_thread::sleep_for(100ms);
    if (!wait) continue;
    if (!ended && Clock::now() < due) ended = Clock::now();
    if (ended && due > *ended + kPatienceAfterRun) return;
    std::this_thread::sleep_until(due);
  }
}

void start_sender(const HostEnv& host, const std::string& id) {
  if (!Outbox(host.state_dir()).holds(id)) return;
  const Strings arguments{"cordon", "audit", "sync", "--follow", id};
  const Strings variables = environment_entries(host.variables);
  const std::vector<char*> argv = pointer_array(arguments);
  const std::vector<char*> environment = pointer_array(variables);
  const Fd null = open_path("/dev/null", O_RDWR);
  // A supervisor adopts orphans, and kills them when its run ends.
  int adopts = 0;
  ::prctl(PR_GET_CHILD_SUBREAPER, &adopts);
  ::prctl(PR_SET_CHILD_SUBREAPER, 0);
  const pid_t middle = ::_Fork();
  if (middle == 0) become_sender(null.get(), argv.data(), environment.data());
  while (middle > 0 && ::waitpid(middle, nullptr, 0) < 0 && errno == EINTR) {
  }
  ::prctl(PR_SET_CHILD_SUBREAPER, adopts);
}

Strings export_notices(const OtlpSettings& settings, const HostEnv& host) {
  try {
    const Collector collector = resolve_collector(settings, host);
    // The sender has nobody to tell of a file that it cannot read.
    for (const std::string& file :
         {collector.ca_file, collector.identity.certificate_file, collector.identity.key_file}) {
      if (!file.empty() && ::access(file.c_str(), R_OK) != 0)
        throw_errno("bad-collector", "read " + file, "check its path and permissions");
    }
  } catch (const Error& error) {
    return {fmt::format("the record waits unsent: {}; {}", error.what(), error.remedy())};
  }
  const OutboxStatus status = Outbox(host.state_dir()).status();
  if (status.failure.empty() && status.given_up == 0) return {};
  return {fmt::format("earlier records have not all reached the collector{}; see `cordon audit sync`",
                      status.failure.empty() ? "" : " (" + status.failure + ")")};
}

}  // namespace cordon
