// Shows the sandbox each shielded login's store with phantoms in it, and takes what it writes there.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/file.h"
#include "base/memory_file.h"
#include "base/path.h"
#include "base/wildcard.h"
#include "policy/rules/route_options.h"
#include "proxy/proxy.h"
#include "supervisor/service.h"

namespace cordon {
namespace {

constexpr std::size_t kLargestStore = std::size_t{1} << 20;
constexpr std::size_t kMostTemporaries = 8;

std::string content_of(const Fd& file) {
  std::string text(kLargestStore, '\0');
  text.resize(static_cast<std::size_t>(std::max<ssize_t>(::pread(file.get(), text.data(), text.size(), 0), 0)));
  return text;
}

class Logins : public Service {
 public:
  Logins(Proxy& proxy, const Policy& policy) : proxy_(proxy), files_(policy.files) {
    for (const std::string& path : login_stores(policy.network.routes))
      stores_[path].temporary_names = login_drafts(policy.network.routes, path);
  }

  void prepare_command(SandboxLaunch& /*launch*/, SandboxServices& services) override {
    services.copies.emplace_back([this](const CopyRequest& request) -> std::optional<Fd> {
      if (request.kind != Substitute::served || !is_open_unshielded(request)) return std::nullopt;
      const std::lock_guard lock(mutex_);
      if (stores_.contains(request.path)) return open_store(request.path, request.flags);
      // One that is on the disk is the agent's outside, and holds real tokens.
      if (request.original >= 0 || !is_temporary(request.path)) return std::nullopt;
      return open_temporary(request.path, request.flags);
    });
  }

  void stop() override {
    const std::lock_guard lock(mutex_);
    for (auto& [path, store] : stores_) {
      try {
        save(path, store);
      } catch (const Error& error) {
        warnings_.emplace_back(error.what());
      }
    }
  }

  void finish(RunOutcome& outcome) override {
    outcome.warnings.insert(outcome.warnings.end(), warnings_.begin(), warnings_.end());
  }

 private:
  struct Store {
    Strings temporary_names;
    Fd written;  // the copy that was last opened for writing
    std::string saved;
  };

  // Where the store would be closed without the shield, its copy is too.
  bool is_open_unshielded(const CopyRequest& request) const {
    const bool writes = (request.flags & O_ACCMODE) != O_RDONLY;
    const auto protects = [&](const Restriction& rule) {
      return !rule.hides && rule.reach(request.path) == Reach::covered;
    };
    return decide_file(files_, request.path, writes ? Access::write : Access::read).grant != nullptr &&
           !(writes && std::ranges::any_of(files_.restrictions, protects));
  }

  bool is_temporary(const std::string& path) const {
    return std::ranges::any_of(stores_, [&](const auto& entry) {
      return parent_path(entry.first) == parent_path(path) &&
             matches_any(entry.second.temporary_names, base_name(path));
    });
  }

  // Nothing tells when a writer is done, so its copy is taken once it is whole: at the next open, or at the end.
  void save(const std::string& path, Store& store) {
    if (!store.written) return;
    const std::string text = content_of(store.written);
    if (text != store.saved && proxy_.save_login(path, text)) store.saved = text;
  }

  Fd open_store(const std::string& path, int flags) {
    Store& store = stores_.at(path);
    std::optional<std::string> view;
    try {
      save(path, store);
      view = proxy_.view_login(path);
    } catch (const Error& error) {
      warnings_ = {error.what()};
      errno = EIO;
      return {};
    }
    errno = view ? EEXIST : ENOENT;
    if (view ? (flags & O_CREAT) != 0 && (flags & O_EXCL) != 0 : (flags & O_CREAT) == 0) return {};
    const std::string text = (flags & O_TRUNC) == 0 ? view.value_or("") : "";
    Fd copy = memory_file(text, flags);
    if (copy && (flags & O_ACCMODE) != O_RDONLY) {
      store.written = duplicate(copy.get());
      store.saved = text;
    }
    return copy;
  }

  // It lives in memory, until it is renamed over the store.
  Fd open_temporary(const std::string& path, int flags) {
    if ((flags & O_CREAT) == 0) {
      const auto found = std::ranges::find(temporaries_, path, &std::pair<std::string, Fd>::first);
      errno = ENOENT;
      return found == temporaries_.end() ? Fd() : memory_file(content_of(found->second), O_RDONLY);
    }
    Fd file = memory_file("", flags);
    if (!file) return file;
    temporaries_.emplace_front(path, duplicate(file.get()));
    if (temporaries_.size() > kMostTemporaries) temporaries_.pop_back();
    return file;
  }

  Proxy& proxy_;
  const FilePolicy& files_;
  std::mutex mutex_;
  std::map<std::string, Store> stores_;                 // by path
  std::deque<std::pair<std::string, Fd>> temporaries_;  // the latest first
  Strings warnings_;
};

}  // namespace

std::unique_ptr<Service> start_logins(Session& session) {
  if (session.proxy == nullptr || login_stores(session.policy.network.routes).empty()) return nullptr;
  return std::make_unique<Logins>(*session.proxy, session.policy);
}

}  // namespace cordon
