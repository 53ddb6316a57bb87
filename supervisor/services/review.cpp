// Held changes, and the search for what the run has left for the host to run.
#include <algorithm>

#include <fmt/format.h>

#include "base/path.h"
#include "policy/review/committed.h"
#include "policy/review/decide.h"
#include "policy/review/hook_stubs.h"
#include "policy/rules/git_environment.h"
#include "supervisor/hooks/model_notes.h"
#include "supervisor/service.h"
#include "supervisor/traps/files/held.h"

namespace cordon {
namespace {

using Kind = ReviewItem::Kind;

constexpr std::size_t kLongestText = 200;

// What a profile grants among the dotted directories of HOME is its program's state, and nobody's project.
Strings searched_trees(const Policy& command, const HostEnv& host) {
  Strings trees;
  for (const Policy* policy : all_policies(command)) {
    for (const Grant& grant : policy->files.grants) {
      const bool is_state = grant.path.starts_with(host.home + "/.") && !grant.origin.is_flag() &&
                            grant.origin.kind != Origin::Kind::cordon;
      if (grant.kind == GrantKind::tree && includes(grant.access, Access::write) && !is_state)
        trees.push_back(grant.path);
    }
  }
  return trees;
}

SearchPlan plan_search(const Policy& policy) {
  SearchPlan plan{.work_tree = policy.repository ? policy.repository->toplevel : ""};
  for (const Restriction& rule : policy.files.git_directories) plan.guarded.push_back(rule.pattern.root());
  for (const Restriction& rule : policy.files.restrictions) {
    const std::string& hooks = rule.pattern.root();
    if (rule.git_hooks && hooks != plan.work_tree && is_within(hooks, plan.work_tree) &&
        find_git_directory(policy.files, hooks) == nullptr)
      plan.hook_dirs.push_back(hooks.substr(plan.work_tree.size() + 1));
  }
  return plan;
}

// False in a HOME that cannot be written, where a run with --no-audit needs nothing else.
bool make_root(const HostEnv& host) {
  const std::string root = ReviewStore::root(host.state_dir());
  try {
    make_directories(root);
  } catch (const Error&) {
    return false;
  }
  return ::access(root.c_str(), W_OK) == 0;
}

std::string words_for_model(const ReviewItem& item) {
  const std::string path = shell_word(item.path.substr(0, kLongestText));
  if (item.kind != Kind::held)
    return "The git hooks that were just installed are held until the user accepts them with `cordon review`. "
           "They run inside this sandbox, except where the user has a hook of the same name.";
  return fmt::format(
      "The change to {} is NOT in effect ({}): the file is protected and is as it was. It is held until the user "
      "accepts it with `cordon review`.{}",
      path, printable(item.reason.substr(0, kLongestText)),
      item.staged.empty() ? "" : " git's index and commits have the new version.");
}

class Review : public Service {
 public:
  explicit Review(const Session& session)
      : session_(session),
        store_(session.host.state_dir(), review_project(session.policy.workspace, session.policy.repository)),
        trail_(store_, session.run.id, searched_trees(session.policy, session.host), plan_search(session.policy)) {
    const bool has_state = make_root(session.host);
    if (!has_state) trail_.keep_in_memory();
    // A .git file that a sandbox left may name somebody else's repository.
    if (const std::optional<GitLayout>& repository = session.policy.repository;
        has_state && repository &&
        session.policy.may_write(repository->confirmed ? repository->git_dir : repository->common_dir)) {
      known_.emplace(store_, *repository, git_);
    }
    held_.reset(new HeldChanges{session.policy, session.run.id, store_, trail_, known_ ? &*known_ : nullptr,
                                std::bind_front(&Review::tell, this), [&session](const Denial& denial) {
                                  session.log.refused(session.policy.name, denial, 0);
                                }});
    try {
      if (has_state && exists(store_.directory())) resume();
    } catch (const Error& error) {
      if (error.code() == "review-damaged") throw;
    }
  }

  void equip(const Requester& /*sandbox*/, SandboxServices& services) override {
    services.held = held_.get();
    services.review_directory = ReviewStore::root(session_.host.state_dir());
    services.on_change = [this, record = std::move(services.on_change)](const Operation& operation,
                                                                        const std::string& path) {
      record(operation, path);
      if (find_git_directory(session_.policy.files, path) != nullptr) changed_repository_ = true;
      const bool is_new =
          operation != Operation::rename && operation != Operation::write && operation != Operation::remove;
      try {
        trail_.changed(path, is_new);
      } catch (const Error&) {
        unsearched_ = true;
      }
    };
  }

  void prepare_command(SandboxLaunch& launch, SandboxServices& /*services*/) override {
    const Policy& policy = session_.policy;
    if (!policy.repository || policy.tmpdir.empty()) return;
    launch.environment[kHooksVariable] = hook_copies_dir(policy.tmpdir);
    const std::string condition = "includeIf.gitdir:" + escape_git_pattern(policy.repository->common_dir);
    for (const char* ending : {".path", "/worktrees/*.path"})
      add_git_config(launch.environment, condition + ending, own_git_config(policy.tmpdir));
  }

  void follow_policy(const Policy& now) override {
    for (const Grant& grant : now.files.grants) {
      if (grant.live && grant.kind == GrantKind::tree && includes(grant.access, Access::write))
        trail_.add_tree(grant.path);
    }
  }

  void stop() override { held_->writes.stop(); }

  void finish(RunOutcome& outcome) override {
    settle_checkout(*held_);
    // Within the project, this was said at the start.
    if (!is_within(session_.host.cwd, store_.project()) && !is_within(session_.host.cwd, session_.policy.workspace) &&
        !unchecked_runs(store_).empty())
      outcome.warnings.push_back("an earlier run in " + store_.project() + " is unchecked; run `cordon review` there");
    held_->stubs_in_use.reset();
    if (!session_.policy.keep_processes) remove_own_locks();
    try {
      if (unsearched_) throw Error("review-failed", "cordon's state cannot be written", "");
      const bool changed = trail_.search();
      std::vector<Concern> unsaved;
      for (const ReviewItem& item : trail_.unsaved()) {
        if (std::optional<Concern> concern = weigh(item, store_.project())) unsaved.push_back(std::move(*concern));
      }
      sort_concerns(unsaved);
      list(unsaved, outcome.to_review);
      if (!unsaved.empty())
        outcome.warnings.emplace_back("cordon's state cannot be written, so check those files by hand");
      if (!changed && !resumed_) return;
      remove_hook_stubs(store_);
      if (known_) known_->excuse_checkouts(session_.run.id);
      if (known_ && changed_repository_) save_committed(store_, session_.run.id, session_.policy, *known_, git_);
      end_trail();
      if (changed) list(gather_concerns(store_), outcome.to_review);
    } catch (const Error& error) {
      outcome.warnings.push_back(std::string("what the run left for the host to run is unchecked: ") + error.what());
    }
  }

 private:
  void resume() {
    resume_held_hooks(*held_);
    resumed_ = static_cast<bool>(held_->stubs_in_use);
    const std::optional<GitLayout>& repository = session_.policy.repository;
    for (const ReviewItem& item : repository ? store_.items(Kind::held) : std::vector<ReviewItem>{}) {
      if (item.work_tree == repository->toplevel) held_->hidden_from_git.insert(item.path);
    }
  }

  // A git that was killed leaves them, and no later run could tell them from the host's.
  void remove_own_locks() const {
    for (const auto& [id, lock] : held_->locks) {
      const std::string path = read_link(own_fd_path(lock.get())).value_or("");
      const auto status = link_status_of(path);
      if (status && file_id(*status) == id && path.ends_with(".lock")) put_content(path, {});
    }
  }

  void end_trail() {
    try {
      if (known_) known_->finish();
    } catch (const Error& error) {
      // The trail stays, and keeps the run's commits from being trusted.
      if (error.code() != "git-not-found") return;
    }
    trail_.end();
  }

  void tell(const ReviewItem& item) const {
    session_.log.record(Event("held").text("path", item.path).text("reason", item.reason));
    // An installer removes a hook only to write it again.
    if (item.kind != Kind::hook || item.content.is(Content::Kind::file)) tell_model(session_, words_for_model(item));
  }

  void list(const std::vector<Concern>& concerns, Strings& lines) const {
    for (const Concern& concern : concerns) {
      if (concern.minor || std::ranges::count(concern.item.runs, session_.run.id) == 0) continue;
      const std::string& path = concern.item.path;
      lines.push_back(fmt::format(
          "{:<8} {}{}: {}", state_name(concern.item.kind), session_.host.display(path.substr(0, kLongestText)),
          path.size() > kLongestText ? "..." : "", printable(concern.reason.substr(0, kLongestText))));
    }
  }

  const Session& session_;
  const HostGit git_{session_.host.get("PATH"), session_.writable};
  ReviewStore store_;
  RunTrail trail_;
  std::optional<KnownContent> known_;
  std::unique_ptr<HeldChanges> held_;
  bool resumed_ = false;
  std::atomic<bool> changed_repository_ = false;
  std::atomic<bool> unsearched_ = false;
};

}  // namespace

std::unique_ptr<Service> start_review(Session& session) {
  const bool traps = session.policy.confined() && session.plans.at(&session.policy).traps_files();
  return traps ? std::make_unique<Review>(session) : nullptr;
}

}  // namespace cordon
