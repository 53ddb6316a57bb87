// Shows the sandbox each shielded login's store with phantoms in it, and takes what it writes there.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/file.h"
#include "base/memory_file.h"
#include "policy/rules/route_options.h"
#include "proxy/proxy.h"
#include "supervisor/service.h"

namespace cordon {
namespace {

constexpr std::size_t kLargestStore = std::size_t{1} << 20;

class Logins : public Service {
 public:
  Logins(Proxy& proxy, const FilePolicy& files, const Strings& stores) : proxy_(proxy), files_(files) {
    for (const std::string& store : stores) drafts_[store];
  }

  void prepare_command(SandboxLaunch& /*launch*/, SandboxServices& services) override {
    services.copies.emplace_back([this](const CopyRequest& request) -> std::optional<Fd> {
      if (request.kind != Substitute::served || !drafts_.contains(request.path)) return std::nullopt;
      // Where the store would be closed without the shield, its copy is too.
      const Access access = (request.flags & O_ACCMODE) == O_RDONLY ? Access::read : Access::write;
      if (decide_file(files_, request.path, access).grant == nullptr) return std::nullopt;
      return open(request.path, request.flags);
    });
  }

  void stop() override {
    const std::lock_guard lock(mutex_);
    for (auto& [store, draft] : drafts_) {
      try {
        save(store, draft);
      } catch (const Error& error) {
        warnings_.emplace_back(error.what());
      }
    }
  }

  void finish(RunOutcome& outcome) override {
    outcome.warnings.insert(outcome.warnings.end(), warnings_.begin(), warnings_.end());
  }

 private:
  // The copy that was last opened for writing.
  struct Draft {
    Fd file;
    std::string saved;
  };

  // Nothing tells when the writer is done, so a draft is taken once it is whole: at the next open, or at the end.
  void save(const std::string& store, Draft& draft) {
    if (!draft.file) return;
    std::string text(kLargestStore, '\0');
    text.resize(static_cast<std::size_t>(std::max<ssize_t>(::pread(draft.file.get(), text.data(), text.size(), 0), 0)));
    if (text != draft.saved && proxy_.save_login(store, text)) draft.saved = text;
  }

  Fd open(const std::string& store, int flags) {
    const std::lock_guard lock(mutex_);
    Draft& draft = drafts_.at(store);
    std::string text;
    try {
      save(store, draft);
      const std::optional<std::string> view = proxy_.view_login(store);
      errno = view ? EEXIST : ENOENT;
      if (view ? (flags & O_CREAT) != 0 && (flags & O_EXCL) != 0 : (flags & O_CREAT) == 0) return {};
      if ((flags & O_TRUNC) == 0) text = view.value_or("");
    } catch (const Error&) {
      errno = EIO;
      return {};
    }
    Fd copy = memory_file(text, flags);
    if (!copy) return {};
    if ((flags & O_ACCMODE) != O_RDONLY) draft = {duplicate(copy.get()), text};
    return copy;
  }

  Proxy& proxy_;
  const FilePolicy& files_;
  std::mutex mutex_;
  std::map<std::string, Draft> drafts_;  // by the store's path
  Strings warnings_;
};

}  // namespace

std::unique_ptr<Service> start_logins(Session& session) {
  const Strings stores = login_stores(session.policy.network.routes);
  return stores.empty() || session.proxy == nullptr
             ? nullptr
             : std::make_unique<Logins>(*session.proxy, session.policy.files, stores);
}

}  // namespace cordon
