#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/path.h"
#include "base/subprocess.h"
#include "policy/profile/settings.h"

namespace cordon {

// Sets the inactive restrictions aside, and adds the facts from the disk that a plan needs.
// Call it again after a change to the grants.
void finish_file_policy(FilePolicy& files);

// What --bypass-protection does for a canonical path. With `only_link`, for the symlink itself at that path.
void lift_restrictions(FilePolicy& files, const std::string& target, bool only_link = false);

// Turns settings into a policy's canonical file rules. Call the steps in the order in which they are declared.
class FileRuleBuilder {
 public:
  // `others_write` tells what the run's other sandboxes can change.
  FileRuleBuilder(Policy& policy, const HostEnv& host, Writable others_write = {})
      : policy_(policy), host_(host), files_(policy.files), others_write_(std::move(others_write)) {}

  void grant_devices(bool gpu);
  void grant_workspace(Access access);
  void grant_shared_temp();
  // A directory of cordon's own, which is made when the run starts.
  void grant_own_directory(const std::string& path, Access access, const std::string& purpose);
  // Those that `to_create` lists are made when the run starts.
  void grant_settings(const std::vector<GrantSetting>& settings, const Strings& to_create);
  void grant_sockets(const std::vector<SocketSetting>& settings);
  // Skips what is missing, already readable, or reached through a place that the sandbox can write.
  void grant_support(const Strings& paths, const std::string& purpose);
  // Takes the right to execute from every grant so far, and gives it to these.
  void grant_execution_only_of(const Strings& programs, const Origin& origin);
  // Adds every hide and protect rule, and completes the policy's `files`. A grant from `trusted_origin` that lies in a
  // path hidden by default is meant so, and uncovers itself.
  void restrict_and_finish(const FilesystemSettings& settings, const std::optional<Origin>& trusted_origin = {});

  Writable writable() const;

 private:
  std::optional<std::string> absolute(const std::string& text, bool from_flag) const;
  std::optional<Grant> resolve_grant(const GrantSetting& setting, const std::string& path, const Strings& to_create);
  void add_grant(Grant grant);
  void restrict(const std::string& path, Restriction rule);
  void restrict(const RestrictionSetting& setting, bool hides);
  void restrict_glob(const std::string& path, const Restriction& rule);
  void restrict_own_files();
  void restrict_git();
  void bypass(const std::string& path);
  void drop_hidden_grants();

  Policy& policy_;
  const HostEnv& host_;
  FilePolicy& files_;
  Writable others_write_;
  std::map<std::string, CanonicalPath, std::less<>> traced_directories_;
};

}  // namespace cordon
