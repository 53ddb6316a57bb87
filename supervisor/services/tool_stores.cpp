// Keeps a tool from minding that its store is another inside than outside.
//
// pnpm notes its store's path in node_modules, and refuses to work from any other. So the file on disk always names the
// host's, and the sandbox reads a copy that names its own. Go would take the versions that the host happens to have
// downloaded for all that there are.
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/memory_file.h"
#include "base/path.h"
#include "policy/toolchains/plan.h"
#include "policy/toolchains/table.h"
#include "supervisor/service.h"

namespace cordon {
namespace {

constexpr std::size_t kLargestRecord = std::size_t{32} << 20;
constexpr std::size_t kMostRecords = 1000;

using MovedStore = ToolchainPlan::MovedStore;

// The store that a record names, without its last part, which is the store's version. By the line, since the record may
// be YAML or JSON, and large.
std::string store_in(const std::string& text, const MovedStore& moved) {
  std::size_t key = text.find(std::string("\n").append(moved.record->key) + ":");
  if (key == std::string::npos) key = text.find(std::string("\"").append(moved.record->key) + "\":");
  if (key == std::string::npos) return "";
  const std::string line = text.substr(key, text.find('\n', key + 1) - key);
  const std::size_t start = line.find('/');
  return start == std::string::npos ? "" : line.substr(start, line.rfind('/') - start);
}

std::string with_store(std::string text, const std::string& from, const std::string& to, const MovedStore& moved) {
  const std::size_t at = text.find(from, text.find(moved.record->key));
  return at == std::string::npos ? text : text.replace(at, from.size(), to);
}

class ToolStores : public Service {
 public:
  explicit ToolStores(const Session& session)
      : policy_(session.policy),
        plan_(*policy_.toolchains),
        adjusts_reads_(session.plans.at(&session.policy).traps_reads()) {}

  void prepare_command(SandboxLaunch& /*launch*/, SandboxServices& services) override {
    services.adjusts = [this](std::string_view path) { return store_of(path) != nullptr || is_go_list(path); };
    services.copies.emplace_back(std::bind_front(&ToolStores::open, this));
    services.on_change = [this, before = services.on_change](const Operation& operation, const std::string& path) {
      before(operation, path);
      if (store_of(path) == nullptr) return;
      const std::lock_guard lock(mutex_);
      if (written_.size() < kMostRecords) written_.insert(path);
      if (adjusts_reads_) name_hosts_store(path);
    };
  }

  // Some versions write the file in place, after the change has been reported.
  void finish(RunOutcome& /*outcome*/) override {
    for (const std::string& path : written_) name_hosts_store(path);
  }

 private:
  const MovedStore* store_of(std::string_view path) const {
    const auto is_its = [&](const MovedStore& moved) { return path.ends_with(moved.record->path); };
    const auto found = std::ranges::find_if(plan_.moved_stores, is_its);
    return found == plan_.moved_stores.end() ? nullptr : &*found;
  }

  bool is_go_list(std::string_view path) const {
    return path.ends_with("/@v/list") && is_within(path, plan_.go_downloads);
  }

  std::optional<Fd> open(const CopyRequest& request) {
    if (request.kind != Substitute::none) return std::nullopt;
    if (is_go_list(request.path)) {
      errno = ENOENT;
      return Fd();
    }
    const MovedStore* moved = store_of(request.path);
    const std::lock_guard lock(mutex_);
    const auto text = moved != nullptr ? read_all(request.original, kLargestRecord) : std::nullopt;
    const std::string named = text ? store_in(*text, *moved) : "";
    // A project may keep a store of its own, which serves both sides.
    if (named.empty() || (named != moved->hosts && policy_.may_write(named))) return std::nullopt;
    if (hosts_stores_.size() < kMostRecords) hosts_stores_[request.path] = named;
    return memory_file(with_store(*text, named, moved->own, *moved), request.flags);
  }

  // The sandbox has just written this very name, so it gains nothing, unless the name now leads elsewhere.
  void name_hosts_store(const std::string& path) {
    const MovedStore& moved = *store_of(path);
    const Fd file(open_without_links(AT_FDCWD, path.c_str(), O_RDWR | O_NONBLOCK | O_NOCTTY));
    const auto status = status_of(file.get());
    if (!status || !S_ISREG(status->st_mode) || status->st_nlink != 1) return;
    const auto text = read_all(file.get(), kLargestRecord);
    if (!text || store_in(*text, moved) != moved.own) return;
    const auto known = hosts_stores_.find(path);
    const std::string now =
        with_store(*text, moved.own, known != hosts_stores_.end() ? known->second : moved.hosts, moved);
    if (::lseek(file.get(), 0, SEEK_SET) == 0 && write_all(file.get(), now))
      (void)!::ftruncate(file.get(), static_cast<off_t>(now.size()));
  }

  const Policy& policy_;
  const ToolchainPlan& plan_;
  const bool adjusts_reads_;
  std::mutex mutex_;
  std::map<std::string, std::string> hosts_stores_;  // what each record named before
  std::set<std::string> written_;
};

}  // namespace

std::unique_ptr<Service> start_tool_stores(Session& session) {
  const ToolchainPlan* plan = session.policy.toolchains.get();
  const bool needed = plan != nullptr && (!plan->moved_stores.empty() || !plan->go_downloads.empty());
  return needed ? std::make_unique<ToolStores>(session) : nullptr;
}

}  // namespace cordon
