// Answers a read of a masked file with a copy that lacks its secrets, made from what the file holds at that moment.
#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/memory_file.h"
#include "policy/toolchains/masks.h"
#include "supervisor/service.h"

namespace cordon {
namespace {

constexpr std::size_t kMostWarnings = 5;

class Masks : public Service {
 public:
  explicit Masks(const Session& session) : session_(session) {}

  void equip(const Requester& sandbox, SandboxServices& services) override {
    // A tool has routes and phantoms of its own.
    const ToolchainPlan* plan = sandbox.policy->toolchains ? sandbox.policy->toolchains.get() : &no_plan_;
    services.copies.emplace_back([this, plan](const CopyRequest& request) { return open(request, *plan); });
    services.on_denial = [this, before = services.on_denial](const Denial& denial, pid_t caller) {
      suggest_mask(denial);
      before(denial, caller);
    };
  }

  void finish(RunOutcome& outcome) override {
    for (const auto& [path, text] : warnings_) outcome.warnings.push_back(session_.host.display(path) + text);
  }

 private:
  void warn(const std::string& path, const std::string& text) {
    const std::lock_guard lock(mutex_);
    if (warnings_.size() < kMostWarnings) warnings_.emplace(path, text);
  }

  void suggest_mask(const Denial& denial) {
    const Origin::Kind author = denial.verdict.origin.kind;
    if (denial.verdict.rule == Rule::hidden && denial.operation == Operation::read &&
        (author == Origin::Kind::flag || author == Origin::Kind::profile) &&
        format_of(denial.target) == Format::dotenv &&
        substitute_for(session_.policy.files, denial.target, {}) == Substitute::none)
      warn(denial.target,
           " is hidden, which stops many programs; --mask in place of --deny shows it without its secrets");
  }

  std::optional<Fd> open(const CopyRequest& request, const ToolchainPlan& plan) {
    if (request.kind != Substitute::masked || !request.only_reads()) return std::nullopt;
    try {
      const auto format = masked_format(request.path, request.links);
      if (!format)
        throw Error("unreadable-settings", "its name is not that of a .env, JSON, YAML, INI or TOML file", "");
      const auto bytes = read_all(request.original, kMaxSettingsBytes);
      if (!bytes)
        throw Error("unreadable-settings", errno == EFBIG ? "it is larger than 1 MiB" : errno_text(errno), "");
      return memory_file(masked_copy(*format, *bytes, request.path, plan), request.flags);
    } catch (const Error& error) {
      warn(request.path, std::string(" cannot be masked, so it is hidden: ") + error.what());
      return std::nullopt;
    }
  }

  const Session& session_;
  const ToolchainPlan no_plan_;
  std::mutex mutex_;
  std::map<std::string, std::string> warnings_;  // by path
};

}  // namespace

std::unique_ptr<Service> start_masks(Session& session) {
  const auto is_users = [](const Restriction& rule) { return rule.hides && rule.lifting == Lifting::by_its_author; };
  const auto has_one = [&](const Policy* policy) { return std::ranges::any_of(policy->files.restrictions, is_users); };
  return std::ranges::any_of(all_policies(session.policy), has_one) ? std::make_unique<Masks>(session) : nullptr;
}

}  // namespace cordon
