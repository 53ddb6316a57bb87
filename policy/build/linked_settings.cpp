#include "policy/build/linked_settings.h"

#include <algorithm>

#include "base/file.h"
#include "base/path.h"
#include "policy/build/file_rules.h"
#include "policy/profile/store.h"

namespace cordon {
namespace {

constexpr std::size_t kMostLinks = 256;

// The protected paths in a built-in agent's own directory.
Strings protected_settings(const Policy& policy) {
  Strings paths;
  for (const Grant& grant : policy.files.grants) {
    if (grant.origin.kind != Origin::Kind::profile || !has_built_in_profile(grant.origin.name) || !grant.is_tree() ||
        !includes(grant.access, Access::write)) {
      continue;
    }
    for (const Restriction& rule : policy.files.restrictions) {
      const std::string& path = rule.pattern.root();
      if (rule.origin.kind == Origin::Kind::group && !rule.hides && !rule.pattern.is_glob() && grant.covers(path) &&
          !is_within(path, policy.workspace) && rule.exceptions.empty()) {
        paths.push_back(path);
      }
    }
  }
  return paths;
}

// Any further link of the user's may be one that a run left in its project.
bool is_only_own_link(const std::string& link, const CanonicalPath& traced, const HostEnv& host) {
  return !traced.loops && std::ranges::all_of(traced.links, [&](const std::string& other) {
    const auto status = link_status_of(other);
    return other == link || (status && status->st_uid != host.uid);
  });
}

}  // namespace

void grant_linked_settings(Policy& policy, const HostEnv& host) {
  FilePolicy& files = policy.files;
  const std::size_t before = files.grants.size();
  const auto follow = [&](const std::string& link) {
    if (files.grants.size() - before == kMostLinks) return false;
    if (!read_link(link)) return true;
    const CanonicalPath traced = trace_path(link);
    const auto status = status_of(traced.path);
    if (!status || !is_only_own_link(link, traced, host) || is_within(host.home, traced.path)) return false;
    const bool is_tree = S_ISDIR(status->st_mode);
    const bool is_hidden = find_restriction(files.restrictions, traced.path, Reach::covered, true) != nullptr ||
                           find_restriction(files.inactive, traced.path, Reach::covered, true) != nullptr;
    if (is_hidden || (!is_tree && !S_ISREG(status->st_mode))) return false;
    if (decide_file(files, traced.path, Access::read).grant == nullptr) {
      files.grants.push_back({traced.path, Access::read, is_tree ? GrantKind::tree : GrantKind::file,
                              Origin::own("a link in the agent's settings")});
    }
    return true;
  };
  for (const std::string& path : protected_settings(policy)) {
    if (!follow(path)) continue;
    const Strings names = list_directory(path);
    const std::string directory = names.empty() ? "" : canonical_path(path);
    for (const std::string& name : names) follow(join_path(directory, name));
  }
  if (files.grants.size() > before) finish_file_policy(files);
}

}  // namespace cordon
