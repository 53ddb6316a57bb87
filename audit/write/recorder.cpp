#include "audit/write/recorder.h"

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>

#include <fmt/format.h>

#include "audit/disk.h"
#include "audit/ledger.h"
#include "audit/run_order.h"
#include "audit/write/digest_cache.h"
#include "audit/write/folder.h"
#include "audit/write/upkeep.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/random.h"

namespace cordon {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kFirstCheckpoint = 200ms;
constexpr auto kCheckpointInterval = 1s;
// A sync can take longer than a short run does. A longer run brings its own record, and the earlier ones, to the disk.
constexpr auto kSyncAfter = 5s;
constexpr const char* kNoAuditRemedy = "make room in the state directory, or fix its permissions; or pass --no-audit";

class FileRecorder final : public Recorder {
 public:
  explicit FileRecorder(RunDescription run)
      : run_(std::move(run)), store_(run_.state_dir), key_(store_.signing_key(run_.signing_key_file)) {
    create_log();
    executable_ = open_path(run_.executable, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    worker_ = std::thread([this] { work(); });
  }

  ~FileRecorder() override { stop_worker(); }

  void record(const Event& event) override {
    try {
      const std::lock_guard lock(mutex_);
      if (ended_ || !failure_.empty() || folder_.absorb(event)) return;
      write(event);
    } catch (const std::exception& error) {
      fail(error.what());
    }
  }

  Strings finish(int exit_status) override {
    stop_worker();
    try {
      const Attestation run = end_log(exit_status);
      if (run.state == RunState::finished) {
        attest(run);
      } else {
        leave_incomplete(run);
      }
    } catch (const std::exception& error) {
      warnings_.push_back(
          fmt::format("the audit record of run {} is not closed: {}. A later run, or `cordon audit "
                      "repair`, closes it",
                      run_.id, error.what()));
    }
    log_.reset();
    return warnings_;
  }

 private:
  // The log is locked before the run's directory exists, so a live run is never taken for an abandoned one.
  void create_log() {
    const std::string path = store_.open_run(run_.id);
    const auto create = [&] { return open_path(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND, 0600); };
    log_ = create();
    if (!log_ && errno == ENOENT) {
      make_directories(store_.open_runs());
      log_ = create();
    }
    if (!log_) throw_errno("audit-unwritable", "create " + path);
    try {
      if (!take_run_lock(log_.get())) throw_errno("audit-unwritable", "lock " + path);
      write_opening();
      make_directories(store_.run(run_.id));
      if (::link(path.c_str(), store_.events(run_.id).c_str()) != 0) {
        throw_errno("audit-unwritable", "create " + store_.events(run_.id));
      }
    } catch (const Error&) {
      ::rmdir(store_.run(run_.id).c_str());
      ::unlink(path.c_str());
      throw;
    }
  }

  void write_opening() {
    Event start("start");
    start.number("version", 1).text("session_id", run_.id);
    if (run_.session_label) start.text("session_label", *run_.session_label);
    start.argv("argv", run_.argv).text("executable", run_.executable).text("cwd", run_.cwd);
    write(start.text("workspace", run_.workspace).number("uid", ::geteuid()).text("cordon", CORDON_VERSION));
    Event policy("policy");
    write(policy.json("policy", run_.policy_json));
    policy_sha256_ = sha256_hex(policy.find<Event::Document>("policy")->json);
  }

  // The caller holds the mutex.
  void write(const Event& event) {
    constexpr std::size_t kSaltBytes = 16;
    if (salts_.empty()) salts_ = random_bytes(16 * kSaltBytes);
    const std::string line = chain_.next_line(event, std::string_view(salts_).substr(salts_.size() - kSaltBytes));
    salts_.resize(salts_.size() - kSaltBytes);
    if (line.size() > kLongestLine) errno = EFBIG;
    if (line.size() > kLongestLine || !write_all(log_.get(), line)) {
      // Set here, under the mutex, so that nothing is written after a torn line.
      failure_ = "cannot write " + store_.events(run_.id) + ": " + errno_text(errno);
      throw Error("audit-unwritable", failure_, "");
    }
    chain_.append(std::string_view(line).substr(0, line.size() - 1));
  }

  void fail(const std::string& cause) {
    {
      const std::lock_guard lock(mutex_);
      if (failure_.empty()) failure_ = cause;
      if (std::exchange(failure_reported_, true)) return;
    }
    if (run_.on_failure) run_.on_failure(cause);
  }

  // The caller holds the mutex.
  Attestation so_far() const {
    return {.session_id = run_.id,
            .event_count = chain_.tree.size(),
            .merkle_root = chain_.tree.root(),
            .policy_sha256 = policy_sha256_};
  }

  void work() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    try {
      note_run_started(run_.state_dir, run_.id);
      store_.remember(key_.public_key());
      const std::string digest = executable_digest(run_.state_dir, executable_.get());
      executable_.reset();
      Event executable("executable");
      executable.text("path", run_.executable);
      record(digest.empty() ? executable.json("sha256", "") : executable.text("sha256", digest));
      close_others();
      ledger_head_ = VerifiedHead::read(store_, key_);
      for (auto due = started_ + kFirstCheckpoint; wait_until(due); due = Clock::now() + kCheckpointInterval) {
        checkpoint();
      }
    } catch (const std::exception& error) {
      fail(error.what());
    }
  }

  // Trouble with another run's record is no reason to stop this one.
  void close_others() {
    try {
      const Repairs repairs = close_abandoned_runs(store_, key_);
      warnings_ = repairs.warnings;
      if (!repairs.lost.empty()) {
        warnings_.push_back(fmt::format("a power cut took a part of the record of {}; see `cordon audit verify --all`",
                                        counted(repairs.lost.size(), "earlier run")));
      }
    } catch (const Error& error) {
      warnings_.push_back(std::string("an interrupted run's record is not sealed yet: ") + error.what());
    }
  }

  bool wait_until(Clock::time_point due) {
    std::unique_lock lock(mutex_);
    return !wake_.wait_until(lock, due, [this] { return stopping_; }) && failure_.empty();
  }

  void checkpoint() {
    std::unique_lock lock(mutex_);
    if (!failure_.empty()) return;
    for (const Event& counted : folder_.drain()) write(counted);
    const Attestation run = so_far();
    lock.unlock();
    const bool turns_long = is_long_run() && !std::exchange(durable_, true);
    if (run.event_count == checkpointed_ && !turns_long) return;
    write_signed(store_.checkpoint(run_.id), sign_attestation(run, key_));
    checkpointed_ = run.event_count;
    if (turns_long) sync_earlier_runs();
  }

  void write_signed(const std::string& path, const std::string& envelope) const {
    if (!durable_) return replace_file(path, envelope);
    if (::fdatasync(log_.get()) != 0) throw_errno("audit-unwritable", "sync " + store_.events(run_.id));
    replace_file_durably(path, envelope);
  }

  void sync_earlier_runs() {
    try {
      const LedgerWriter ledger(store_, key_, false);
      warnings_.insert(warnings_.end(), ledger.warnings().begin(), ledger.warnings().end());
      ledger.sync();
    } catch (const Error&) {
      return;  // this run's end tries again, and reports a failure
    }
  }

  bool is_long_run() const { return Clock::now() - started_ > kSyncAfter; }

  void stop_worker() {
    if (!worker_.joinable()) return;
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_one();
    worker_.join();
  }

  Attestation end_log(int exit_status) {
    const std::lock_guard lock(mutex_);
    ended_ = true;
    if (!failure_.empty()) return so_far();
    for (const Event& counted : folder_.drain()) write(counted);
    const auto elapsed = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - started_);
    write(Event("end").number("exit_status", exit_status).number("duration_ms", elapsed.count()));
    Attestation run = so_far();
    run.state = RunState::finished;
    run.exit_status = exit_status;
    return run;
  }

  void leave_incomplete(const Attestation& run) {
    std::string extent = "all that it holds is signed";
    try {
      replace_file(store_.checkpoint(run_.id), sign_attestation(run, key_));
    } catch (const Error&) {
      extent = "it is signed up to its last checkpoint";
    }
    warnings_.push_back("the audit record of run " + run_.id + " is incomplete; " + extent);
  }

  void attest(const Attestation& run) {
    durable_ = is_long_run();
    const std::string envelope = sign_attestation(run, key_);
    write_signed(store_.attestation(run_.id), envelope);
    if (checkpointed_ > 0) ::unlink(store_.checkpoint(run_.id).c_str());
    LedgerWriter ledger(store_, key_, false, std::move(ledger_head_));
    warnings_.insert(warnings_.end(), ledger.warnings().begin(), ledger.warnings().end());
    ledger.enter_run(run, envelope);
    if (durable_) ledger.sync();
    ::unlink(store_.open_run(run_.id).c_str());
  }

  const RunDescription run_;
  const AuditStore store_;
  const SigningKey key_;
  const Clock::time_point started_ = Clock::now();
  std::string policy_sha256_;
  Fd log_;

  // The worker's until it is joined.
  std::optional<VerifiedHead> ledger_head_;
  Fd executable_;
  std::uint64_t checkpointed_ = 0;
  bool durable_ = false;
  Strings warnings_;

  std::mutex mutex_;
  std::condition_variable wake_;
  Chain chain_;
  Folder folder_;
  std::string salts_;
  std::string failure_;
  bool failure_reported_ = false;
  bool stopping_ = false;
  bool ended_ = false;

  std::thread worker_;
};

}  // namespace

std::unique_ptr<Recorder> Recorder::start(RunDescription run) {
  const bool own_key = !run.signing_key_file;
  try {
    return std::make_unique<FileRecorder>(std::move(run));
  } catch (const Error& error) {
    if (error.code() == "bad-signing-key" && own_key) {
      throw Error(error.code(), error.what(), "restore that file, or remove it to have a new key made");
    }
    if (error.code() != "audit-unwritable" && error.code() != "directory-not-created") throw;
    throw Error("audit-unwritable", std::string("the run cannot be recorded: ") + error.what(), kNoAuditRemedy);
  }
}

}  // namespace cordon
