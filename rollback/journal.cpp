#include "rollback/journal.h"

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "audit/redact.h"
#include "base/file.h"
#include "rollback/changes.h"

namespace cordon {
namespace {

// Shows until when a killed run was alive, and so which later changes are not its own.
class Heartbeat {
 public:
  explicit Heartbeat(const std::string& directory) : directory_(open_path(directory, O_RDONLY | O_DIRECTORY)) {}
  Heartbeat(const Heartbeat&) = delete;
  Heartbeat& operator=(const Heartbeat&) = delete;
  ~Heartbeat() { stop(); }

  // Starts at the first change, so a run that makes none pays nothing.
  void ensure_beating() {
    if (thread_.joinable()) return;
    ::futimens(directory_.get(), nullptr);
    thread_ = std::thread([this] {
      std::unique_lock lock(mutex_);
      while (!wake_.wait_for(lock, std::chrono::milliseconds(kHeartbeatMilliseconds), [this] { return stopping_; })) {
        ::futimens(directory_.get(), nullptr);
      }
    });
  }

  void stop() {
    if (!thread_.joinable()) return;
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_one();
    thread_.join();
  }

 private:
  Fd directory_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_;
};

class FileJournal final : public RollbackJournal {
 public:
  FileJournal(const std::string& state_dir, RollbackInfo info)
      : pool_(rollback_pool(state_dir)),
        record_(RollbackRecord::create(state_dir, std::move(info))),
        directory_(record_->directory()),
        heartbeat_(directory_) {}

  const std::string& directory() const override { return directory_; }

  int before_change(const std::string& path) override {
    return guarded([&] { record_->remember(path); });
  }

  int before_rename(const std::string& from, bool from_tracked, const std::string& to, bool to_tracked,
                    bool exchange) override {
    return guarded([&] { record_->before_rename(from_tracked ? from : "", to_tracked ? to : "", exchange); });
  }

  void after_rename(bool succeeded) override {
    const std::lock_guard lock(mutex_);
    if (record_) record_->after_rename(succeeded);
  }

  std::size_t finish() override {
    const std::lock_guard lock(mutex_);
    if (!record_) return change_count_;
    heartbeat_.stop();
    // If this fails, the first `cordon rollback` command settles the record, as it does for a killed run.
    change_count_ = record_->layout().saved.size();
    errno_of([&] {
      settle(*record_, std::nullopt);
      change_count_ = record_->info().change_count.value_or(0);
      record_->objects().share(pool_);
    });
    record_.reset();
    return change_count_;
  }

 private:
  static int errno_of(const std::function<void()>& action) {
    try {
      action();
      return 0;
    } catch (const SystemFailure& failure) {
      return failure.error;
    } catch (const std::exception&) {
      return ENOMEM;
    }
  }

  int guarded(const std::function<void()>& action) {
    const std::lock_guard lock(mutex_);
    if (!record_) return EROFS;
    return errno_of([&] {
      heartbeat_.ensure_beating();
      action();
    });
  }

  std::string pool_;
  std::mutex mutex_;
  std::optional<RollbackRecord> record_;  // dropped at the end, and its lock with it
  std::string directory_;
  Heartbeat heartbeat_;
  std::size_t change_count_ = 0;
};

}  // namespace

std::unique_ptr<RollbackJournal> RollbackJournal::start(const std::string& state_dir, const std::string& run_id,
                                                        const Strings& argv, const std::string& workspace,
                                                        const RollbackRules& settings) {
  RollbackInfo info{
      .id = run_id, .argv = redact_argv(argv), .workspace = workspace, .exclusions = settings.exclude_patterns};
  info.exclusions.insert(info.exclusions.end(), settings.exclude_globs.begin(), settings.exclude_globs.end());
  return std::make_unique<FileJournal>(state_dir, std::move(info));
}

}  // namespace cordon
