#include <map>

#include "base/path.h"
#include "supervisor/run_directories.h"
#include "supervisor/service.h"
#include "supervisor/tree_locks.h"

namespace cordon {
namespace {

// Under --watch writes a single file is readable by its inode, which the host may replace.
class ReplacedFiles : public Service {
 public:
  explicit ReplacedFiles(const Policy& policy) {
    for (const Grant& grant : policy.files.grants) {
      if (policy.watch >= Watch::refusals || grant.kind != GrantKind::file || !includes(grant.access, Access::read))
        continue;
      const bool in_readable_tree = decide_file(policy.files, parent_path(grant.path), Access::read).allowed();
      if (!in_readable_tree) files_[grant.path] = file_id(status_of(grant.path).value_or(FileStatus{}));
    }
  }

  void finish(RunOutcome& outcome) override {
    for (const auto& [path, id] : files_) {
      if (const auto now = status_of(path); now && file_id(*now) != id) outcome.replaced_files.push_back(path);
    }
  }

 private:
  std::map<std::string, FileId> files_;
};

Strings writable_trees(const Policy& command) {
  Strings trees;
  for (const Policy* policy : all_policies(command)) {
    for (const Grant& grant : policy->files.grants) {
      if (grant.kind == GrantKind::tree && includes(grant.access, Access::write)) trees.push_back(grant.path);
    }
  }
  return trees;
}

class Directories : public Service {
 public:
  explicit Directories(const Session& session)
      : directories_(session.policy, session.host),
        tree_locks_(session.host.state_dir(), writable_trees(session.policy)) {}

  void equip(const Requester& /*sandbox*/, SandboxServices& services) override {
    services.lock_tree = std::bind_front(&TreeLocks::lock_exclusively, &tree_locks_);
  }
  void prepare_command(SandboxLaunch& launch, SandboxServices& /*services*/) override {
    launch.keeper.temp_dirs = directories_.temporary();
  }
  void follow_policy(const Policy& now) override {
    for (const std::string& tree : writable_trees(now)) {
      if (!tree_locks_.add(tree))
        throw Error("tree-busy", "another run is moving a directory in " + tree, "try again", 1);
    }
  }

 private:
  RunDirectories directories_;
  TreeLocks tree_locks_;
};

}  // namespace

std::unique_ptr<Service> start_replaced_files(Session& session) {
  return std::make_unique<ReplacedFiles>(session.policy);
}

std::unique_ptr<Service> start_directories(Session& session) {
  return std::make_unique<Directories>(session);
}

}  // namespace cordon
