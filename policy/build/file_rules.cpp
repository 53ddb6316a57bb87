#include "policy/build/file_rules.h"

#include <algorithm>
#include <array>
#include <climits>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/wildcard.h"
#include "policy/build/git_layout.h"
#include "policy/profile/profile.h"
#include "policy/rules/route_options.h"

namespace cordon {
namespace {

constexpr std::array kDevices{"/dev/null",    "/dev/zero", "/dev/full", "/dev/random",
                              "/dev/urandom", "/dev/tty",  "/dev/ptmx"};
constexpr std::array kGpuDevices{"nvidia*", "dri", "kfd", "dxg", "accel"};
constexpr std::array kSharedTemp{"/tmp", "/var/tmp", "/dev/shm"};
// Root owns these, so that dropping its capabilities does not close them.
constexpr std::array kRootSecrets{"/etc/shadow",
                                  "/etc/shadow-",
                                  "/etc/gshadow",
                                  "/etc/gshadow-",
                                  "/etc/ssl/private",
                                  "/etc/ssh/ssh_host_rsa_key",
                                  "/etc/ssh/ssh_host_ecdsa_key",
                                  "/etc/ssh/ssh_host_ed25519_key",
                                  "/etc/krb5.keytab"};

Access without_write(Access access) {
  return includes(access, Access::read) ? Access::read : Access::none;
}

GrantKind kind_of(const std::optional<FileStatus>& status, bool single_file) {
  if (!status) return single_file ? GrantKind::file : GrantKind::tree;
  if (S_ISDIR(status->st_mode)) return GrantKind::tree;
  return S_ISREG(status->st_mode) ? GrantKind::file : GrantKind::device;
}

// The rules share most of their directories, so each of those is looked at once.
CanonicalPath trace_remembering(std::string_view path, std::map<std::string, CanonicalPath, std::less<>>& directories) {
  if (path.size() >= PATH_MAX) {
    throw Error("path-too-long",
                "a path in the policy or in git's config is longer than Linux allows: " +
                    printable(path.substr(0, 100)) + "...",
                "shorten it to less than 4096 bytes");
  }
  const std::string_view name = base_name(path);
  if (name.empty() || name == "." || name == "..") return trace_path(path);
  const std::string_view directory = parent_path(path);
  auto known = directories.find(directory);
  if (known == directories.end())
    known = directories.emplace(directory, trace_remembering(directory, directories)).first;
  CanonicalPath traced = known->second;
  traced.path = join_path(traced.path, name);
  return read_link(traced.path) ? trace_path(path) : traced;
}

Restriction rule_of(bool hides, std::string purpose, Lifting lifting = Lifting::by_bypass) {
  return {.pattern = PathPattern("/"), .hides = hides, .origin = Origin::own(std::move(purpose)), .lifting = lifting};
}

bool ignores_case(const std::string& tree) {
  const std::string name(base_name(tree));
  const std::string respelled = to_upper(name) != name ? to_upper(name) : to_lower(name);
  const auto same = [](const std::string& one, const std::string& other) {
    const auto second = one == other ? std::nullopt : link_status_of(other);
    return second && same_file(*second, link_status_of(one).value_or(FileStatus{}));
  };
  return same(tree, join_path(parent_path(tree), respelled)) || same(tree + "/.git", tree + "/.GIT");
}

}  // namespace

void finish_file_policy(FilePolicy& files) {
  std::vector<Restriction> all = std::exchange(files.restrictions, {});
  std::ranges::move(std::exchange(files.inactive, {}), std::back_inserter(all));
  // The stricter rule for a path must be found first, and a git config's is the laxest.
  std::ranges::stable_partition(all, [](const Restriction& rule) { return !rule.git_config; });
  std::ranges::stable_partition(all, &Restriction::hides);
  for (Restriction& rule : all) {
    const bool active = std::ranges::any_of(files.grants, [&](const Grant& grant) { return rule.affects(grant); });
    (active ? files.restrictions : files.inactive).push_back(std::move(rule));
  }
  for (const Grant& grant : files.grants) {
    bool restricted = false;
    for (Restriction& rule : files.restrictions) {
      restricted = restricted || rule.affects(grant);
      const Hiding hiding = rule.hiding_in(grant);
      files.hides_by_name = files.hides_by_name || hiding == Hiding::by_name;
      if (hiding != Hiding::by_splitting || rule.names_visible) continue;
      const auto status = link_status_of(rule.pattern.root());
      rule.names_visible = status && !S_ISDIR(status->st_mode);
    }
    if (restricted && includes(grant.access, Access::write) && grant.is_tree() && ignores_case(grant.path))
      files.case_blind_tree = grant.path;
  }
}

Writable FileRuleBuilder::writable() const {
  return [this](const std::string& path) { return policy_.may_write(path) || (others_write_ && others_write_(path)); };
}

std::optional<std::string> FileRuleBuilder::absolute(const std::string& text, bool from_flag) const {
  if (text.empty()) throw Error("empty-path", "a path is empty", "name a file or directory");
  if (from_flag) {
    return text == "~" || text.starts_with("~/") ? host_.home + text.substr(1) : join_path(host_.cwd, text);
  }
  const auto expanded = expand_variables(text, host_, policy_.workspace, policy_.tmpdir);
  if (!expanded || expanded->empty()) return std::nullopt;
  return join_path(policy_.workspace, *expanded);
}

void FileRuleBuilder::add_grant(Grant grant) {
  if (grant.access == Access::none) return;
  for (Grant& known : files_.grants) {
    if (known.path != grant.path) continue;
    if (!includes(known.access, grant.access)) known.origin = grant.origin;
    known.access = known.access | grant.access;
    return;
  }
  files_.grants.push_back(std::move(grant));
}

void FileRuleBuilder::grant_devices(bool gpu) {
  for (const char* device : kDevices) add_grant({device, Access::readwrite, GrantKind::device, Origin::own("devices")});
  add_grant({"/proc", Access::read, GrantKind::tree, Origin::own("system")});
  // Nothing tells the sandbox's own terminals from the user's others when opens are not trapped.
  if (policy_.watch == Watch::none)
    add_grant({"/dev/pts", Access::readwrite, GrantKind::device, Origin::flag("--watch none")});
  if (!gpu) return;
  for (const std::string& name : list_directory("/dev")) {
    if (std::ranges::any_of(kGpuDevices, [&](const char* pattern) { return wildcard_match(pattern, name); })) {
      add_grant({"/dev/" + name, Access::readwrite, GrantKind::device, Origin::flag("--allow-gpu")});
    }
  }
  add_grant({"/sys", Access::read, GrantKind::tree, Origin::flag("--allow-gpu")});
}

void FileRuleBuilder::grant_workspace(Access access) {
  if (files_.read_only) access = without_write(access);
  add_grant({policy_.workspace, access, GrantKind::tree, Origin::own("the workspace")});
  const std::optional<GitLayout>& repository = policy_.repository;
  if (!repository || !includes(access, Access::read) || is_within(host_.home, repository->toplevel)) return;
  if (!repository->confirmed) {
    if (is_within(repository->common_dir, policy_.workspace)) return;
    policy_.notices.push_back(repository->common_dir +
                              " does not name this work tree as its own, so git needs --allow " +
                              shell_word(repository->common_dir));
    return;
  }
  add_grant({repository->toplevel, Access::read, GrantKind::tree, Origin::own("the workspace's repository")});
  if (!is_within(repository->common_dir, policy_.workspace)) {
    add_grant({repository->common_dir, access, GrantKind::tree, Origin::own("the workspace's repository")});
  }
}

void FileRuleBuilder::grant_shared_temp() {
  const Strings own{host_.home, host_.state_dir(), host_.config_dir(), host_.cache_dir()};
  for (const char* name : kSharedTemp) {
    const std::string path = canonical_path(name);
    if (is_directory(path) && std::ranges::none_of(own, [&](const std::string& dir) { return is_within(dir, path); })) {
      add_grant({path, Access::readwrite, GrantKind::scratch, Origin::own("temp directories")});
    }
  }
}

void FileRuleBuilder::grant_own_directory(const std::string& path, Access access, const std::string& purpose) {
  add_grant(
      {.path = path, .access = access, .kind = GrantKind::scratch, .origin = Origin::own(purpose), .create = true});
}

std::optional<Grant> FileRuleBuilder::resolve_grant(const GrantSetting& setting, const std::string& path,
                                                    const Strings& to_create) {
  const bool writes = includes(setting.access, Access::write);
  if (writes && files_.read_only && setting.from_flag) {
    throw Error("mode-conflict", setting.origin.text() + " grants writing, but the mode is read_only",
                "use --read, or --mode workspace_write");
  }
  const auto status = status_of(path);
  const int error = errno;
  const bool created = !files_.read_only && writes && std::ranges::count(to_create, setting.path) > 0;
  const bool may_appear =
      setting.may_appear || (setting.single_file && writes && is_directory(std::string(parent_path(path))));
  if (!status && (error != ENOENT || !(created || may_appear))) {
    if (!setting.from_flag) return std::nullopt;
    throw Error("path-not-found", setting.origin.text() + " " + path + ": " + errno_text(error),
                "check the path, or create it first");
  }
  if (status && S_ISDIR(status->st_mode) && setting.single_file) {
    if (!setting.from_flag) return std::nullopt;
    throw Error("not-a-file", setting.origin.text() + " " + path + " is a directory", "use --allow, --read or --write");
  }
  Grant grant{.path = path, .kind = kind_of(status, setting.single_file), .origin = setting.origin, .create = created};
  grant.access = files_.read_only ? without_write(setting.access) : setting.access;
  return grant;
}

void FileRuleBuilder::grant_settings(const std::vector<GrantSetting>& settings, const Strings& to_create) {
  struct Linked {
    Grant grant;
    Strings links;
  };
  std::vector<Linked> linked;
  for (const GrantSetting& setting : settings) {
    const auto path = absolute(setting.path, setting.from_flag);
    std::optional<Grant> grant = path ? resolve_grant(setting, *path, to_create) : std::nullopt;
    if (!grant) continue;
    CanonicalPath traced = trace_remembering(grant->path, traced_directories_);
    grant->path = std::move(traced.path);
    if (traced.links.empty() || setting.from_flag) {
      add_grant(std::move(*grant));
    } else {
      linked.push_back({std::move(*grant), std::move(traced.links)});
    }
  }
  // An earlier run could have planted a symlink where a profile's grant points, to widen this one.
  for (auto& [grant, links] : linked) {
    const auto planted = std::ranges::find_if(links, writable());
    if (planted == links.end()) {
      add_grant(std::move(grant));
    } else if (decide_file(files_, grant.path, grant.access == Access::read ? Access::read : Access::write).grant ==
               nullptr) {
      policy_.notices.push_back(grant.path + " is not granted: " + grant.origin.text() + " reaches it through " +
                                *planted + ", a symlink that the sandbox can change");
    }
  }
}

void FileRuleBuilder::grant_sockets(const std::vector<SocketSetting>& settings) {
  for (const SocketSetting& setting : settings) {
    if (setting.path.starts_with('@') && setting.scope == SocketScope::file) {
      files_.sockets.push_back({setting.path, setting.scope, setting.bind, setting.origin});
      continue;
    }
    const auto path = absolute(setting.path, setting.from_flag);
    if (!path) continue;
    const CanonicalPath traced = trace_path(*path);
    if (!traced.loops && (setting.from_flag || std::ranges::none_of(traced.links, writable()))) {
      files_.sockets.push_back({traced.path, setting.scope, setting.bind && !files_.read_only, setting.origin});
    }
  }
}

void FileRuleBuilder::grant_support(const Strings& paths, const std::string& purpose) {
  for (const std::string& path : paths) {
    const auto status = status_of(path);
    if (!status) continue;
    const CanonicalPath traced = trace_remembering(path, traced_directories_);
    if (std::ranges::any_of(traced.links, writable()) || is_within(host_.home, traced.path)) continue;
    if (decide_file(files_, traced.path, Access::read).grant != nullptr) continue;
    files_.grants.push_back({traced.path, Access::read, kind_of(status, false), Origin::own(purpose)});
  }
}

void FileRuleBuilder::grant_execution_only_of(const Strings& programs, const Origin& origin) {
  for (Grant& grant : files_.grants) grant.executable = false;
  for (const std::string& program : programs) {
    const auto status = status_of(program);
    const CanonicalPath traced = trace_path(program);
    if (status && (traced.path == policy_.executable || std::ranges::none_of(traced.links, writable()))) {
      files_.grants.push_back({traced.path, Access::read, kind_of(status, false), origin});
    }
  }
}

void FileRuleBuilder::restrict(const std::string& path, Restriction rule) {
  const CanonicalPath traced = trace_remembering(path, traced_directories_);
  // Changing any symlink on the way would change what the name means.
  for (const std::string& link : traced.links) {
    files_.restrictions.push_back({.pattern = PathPattern(link), .origin = rule.origin, .lifting = rule.lifting});
  }
  rule.pattern = PathPattern(traced.path);
  files_.restrictions.push_back(std::move(rule));
}

void FileRuleBuilder::restrict_glob(const std::string& path, const Restriction& rule) {
  // A wildcard character in the name of a directory that exists, such as app/[id], stands for itself.
  std::string root = "/";
  Strings segments = split(path, '/');
  auto first = segments.begin();
  for (; first + 1 != segments.end() && (!has_wildcard(*first) || exists(join_path(root, *first))); ++first) {
    if (contains(*first, "*")) break;
    root = join_path(root, *first);
  }
  segments.erase(segments.begin(), first);
  std::erase(segments, ".");
  if (std::ranges::count(segments, "..") > 0) {
    throw Error("bad-glob", path + " has .. after a wildcard", "write the pattern without ..");
  }
  const CanonicalPath traced = trace_path(root);
  for (const std::string& link : traced.links) {
    files_.restrictions.push_back({.pattern = PathPattern(link), .origin = rule.origin, .lifting = rule.lifting});
  }
  files_.restrictions.push_back(rule);
  files_.restrictions.back().pattern = PathPattern(traced.path, std::move(segments));
}

void FileRuleBuilder::restrict(const RestrictionSetting& setting, bool hides) {
  const bool glob = has_wildcard(setting.pattern);
  // As in .gitignore, a wildcard with no slash matches at any depth.
  const auto path =
      absolute((glob && !contains(setting.pattern, "/") ? "**/" : "") + setting.pattern, setting.from_flag);
  if (!path) {
    if (!setting.built_in)
      policy_.notices.push_back(setting.pattern + " (" + setting.origin.text() + ") names an unset variable");
    return;
  }
  Restriction rule{PathPattern("/"), hides, setting.origin,
                   setting.built_in ? Lifting::by_bypass : Lifting::by_its_author};
  if (setting.masks) rule.substitute = Substitute::masked;
  if (glob) restrict_glob(*path, rule);
  if (!glob || exists(*path)) restrict(*path, rule);
}

void FileRuleBuilder::restrict_own_files() {
  restrict(host_.xdg("XDG_STATE_HOME") + "/cordon", rule_of(true, "cordon's state", Lifting::never));
  restrict(host_.home + "/.local/state/cordon", rule_of(true, "cordon's state", Lifting::never));
  for (const std::string& base : {host_.xdg("XDG_CONFIG_HOME"), host_.home + "/.config"}) {
    restrict(base + "/cordon", rule_of(false, "cordon's config", Lifting::never));
    for (const char* nonos : {"/nono/profiles", "/nono/packages"})
      restrict(base + nonos, rule_of(false, "cordon's config", Lifting::never));
  }
  Restriction caches = rule_of(true, "other sandboxes' files", Lifting::never);
  for (const Grant& grant : files_.grants) {
    if (grant.create && grant.kind == GrantKind::scratch) caches.exceptions.push_back(grant.path);
  }
  restrict(host_.xdg("XDG_CACHE_HOME") + "/cordon", caches);
  restrict(policy_.public_dir(), rule_of(false, "cordon's shims", Lifting::never));
  if (const auto self = read_link("/proc/self/exe")) restrict(*self, rule_of(false, "cordon itself"));
  const Strings stores = login_stores(policy_.network.routes);
  for (const std::string& file : policy_.network.secret_files) {
    Restriction rule = rule_of(true, "a credential's source", Lifting::never);
    if (std::ranges::count(stores, file) > 0) rule.substitute = Substitute::served;
    restrict(file, std::move(rule));
  }
  for (const std::string& store : stores) {
    for (const std::string& name : login_drafts(policy_.network.routes, store)) {
      Restriction& rule = files_.restrictions.emplace_back(rule_of(true, "a shielded login", Lifting::never));
      rule.pattern = PathPattern(std::string(parent_path(store)), {name});
      rule.substitute = Substitute::served;
    }
  }
  Restriction secret = rule_of(true, "system secrets");
  secret.names_visible = true;
  for (const char* path : kRootSecrets) {
    if (host_.uid == 0 && exists(path)) restrict(path, secret);
  }
}

void FileRuleBuilder::restrict_git() {
  const GitUserFiles user = git_user_files(host_);
  for (const std::string& file : user.configs) restrict(file, rule_of(false, "git's user config"));
  for (const std::string& path : user.hook_paths) {
    if (path.starts_with('/') || path.starts_with("~/")) restrict(*absolute(path, true), rule_of(false, "git's hooks"));
  }
  if (!policy_.repository) return;
  const GitTrustedPaths trusted = git_trusted_paths(*policy_.repository, host_);
  Restriction rule = rule_of(false, "git runs or trusts it");
  for (const std::string& path : trusted.others) {
    rule.git_rewrites = std::ranges::count(trusted.submodule_pointers, path) > 0;
    restrict(path, rule);
  }
  rule.git_rewrites = false;
  rule.git_hooks = true;
  for (const std::string& path : trusted.hook_dirs) restrict(path, rule);
  rule.git_hooks = false;
  for (const std::string& path : trusted.git_dirs)
    files_.git_directories.push_back(
        {.pattern = PathPattern(path), .origin = Origin::own("handover"), .git_directory = true});
  rule.git_config = true;
  for (const std::string& path : trusted.configs) restrict(path, rule);
}

void FileRuleBuilder::bypass(const std::string& path) {
  const std::string target = canonical_path(path);
  const std::string link = join_path(canonical_path(parent_path(lexical_path(path))), base_name(lexical_path(path)));
  lift_restrictions(files_, target);
  if (link != target) lift_restrictions(files_, link, true);
}

void lift_restrictions(FilePolicy& files, const std::string& target, bool only_link) {
  for (Restriction& rule : files.git_directories) {
    if (!only_link && rule.reach(target) != Reach::none) rule.exceptions.push_back(target);
  }
  std::erase_if(files.restrictions, [&](Restriction& rule) {
    if (rule.lifting != Lifting::by_bypass) return false;
    if (rule.pattern.root() == target) return true;
    if (only_link) return false;
    // Lifting a directory's protection should not also unhide the credentials somewhere beneath it.
    if (!rule.hides && is_within(rule.pattern.root(), target)) return true;
    if (rule.reach(target) == Reach::covered) rule.exceptions.push_back(target);
    return false;
  });
}

void FileRuleBuilder::drop_hidden_grants() {
  std::erase_if(files_.grants, [&](const Grant& grant) {
    const Restriction* rule = find_restriction(files_.restrictions, grant.path, Reach::covered, true);
    if (rule != nullptr && substitute_for(files_, grant.path, {}) == Substitute::masked) return false;
    if (rule != nullptr && (grant.origin.is_flag() || grant.path == policy_.workspace)) {
      throw Error("path-hidden", grant.path + " (" + grant.origin.text() + ") is hidden by " + rule->origin.text(),
                  rule->lifting == Lifting::by_bypass
                      ? "if the command really must have it, add --bypass-protection " + shell_word(grant.path)
                      : "choose another path");
    }
    return rule != nullptr;
  });
}

void FileRuleBuilder::restrict_and_finish(const FilesystemSettings& settings,
                                          const std::optional<Origin>& trusted_origin) {
  for (const RestrictionSetting& setting : settings.protect) restrict(setting, false);
  for (const RestrictionSetting& setting : settings.hide) restrict(setting, true);
  restrict_own_files();
  restrict_git();
  for (const RestrictionSetting& setting : settings.bypass) {
    if (const auto path = absolute(setting.pattern, setting.from_flag)) bypass(*path);
  }
  for (const Grant& grant : files_.grants) {
    if (grant.origin != trusted_origin) continue;
    for (Restriction& rule : files_.restrictions) {
      if (rule.hides && rule.lifting == Lifting::by_bypass && rule.reach(grant.path) == Reach::covered)
        rule.exceptions.push_back(grant.path);
    }
  }
  drop_hidden_grants();
  finish_file_policy(files_);
}

}  // namespace cordon
