#include "policy/rules/files.h"

#include <algorithm>
#include <array>

#include "base/path.h"
#include "base/wildcard.h"
#include "policy/rules/git_directory.h"

namespace cordon {
namespace {

// What editors and libraries add to a file's name for its lock, or for the copy that will replace it.
constexpr std::array kSaveSuffixes{".lock",   ".tmp*",          ".temp*",  ".*.tmp", ".new",
                                   ".backup", ".backup.[0-9]*", ".sw[px]", "~",      ".[0-9][0-9][0-9][0-9][0-9]*"};

bool is_save_companion(std::string_view file, std::string_view candidate) {
  const std::string_view directory = file.substr(0, file.rfind('/') + 1);
  if (!candidate.starts_with(directory)) return false;
  const std::string_view name = base_name(file);
  std::string_view rest = candidate.substr(directory.size());
  if (!rest.starts_with(name) && rest.starts_with('.')) rest.remove_prefix(1);
  if (!rest.starts_with(name)) return false;
  rest.remove_prefix(name.size());
  if (contains(rest, "/")) return rest.starts_with(".lock/");
  return std::ranges::any_of(kSaveSuffixes, [&](const char* suffix) { return wildcard_match(suffix, rest); });
}

const Restriction* find_own_rule(const FilePolicy& files, std::string_view path) {
  static const Restriction kFreshCopies{
      .pattern = PathPattern("/"), .origin = Origin::own("cordon's own copy"), .lifting = Lifting::never};
  if (is_fresh_copy(path)) return &kFreshCopies;
  const Restriction* rule = find_git_directory(files, path);
  return rule == nullptr || is_free(classify_git_path(rule->pattern.root(), path).entry) ? nullptr : rule;
}

template <typename Gives>
FileDecision decide(const FilePolicy& files, std::string_view path, Access access, Gives gives) {
  FileDecision decision;
  for (const Grant& grant : files.grants) {
    if (!includes(grant.access, access) || !gives(grant)) continue;
    if (decision.grant == nullptr || grant.path.size() > decision.grant->path.size()) decision.grant = &grant;
  }
  const bool hiding_only = access == Access::read;
  decision.restriction = find_restriction(files.restrictions, path, Reach::covered, hiding_only);
  if (decision.restriction == nullptr && decision.grant == nullptr) {
    decision.restriction = find_restriction(files.inactive, path, Reach::covered, hiding_only);
  }
  if (decision.allowed() && !hiding_only) decision.restriction = find_own_rule(files, path);
  return decision;
}

Verdict explain_restriction(const Restriction& restriction, bool granted) {
  Verdict verdict{.rule = restriction.hides ? Rule::hidden : Rule::protected_, .origin = restriction.origin};
  verdict.reason = rule_name(verdict.rule) + (restriction.pattern.is_glob() ? " as " + restriction.pattern.text() : "");
  if (granted && !restriction.hides && restriction.lifting == Lifting::by_bypass) {
    verdict.fix = {Fix::bypass_protection, restriction.pattern.root()};
  }
  return verdict;
}

Verdict explain_substitute(const Restriction& restriction, Access access) {
  if (access == Access::read) {
    return {.rule = Rule::hidden,
            .reason = "hidden, since no copy without its secrets can be given",
            .origin = restriction.origin};
  }
  return {.rule = Rule::masked,
          .reason = "it is read as a copy without its secrets, and cannot be changed",
          .origin = restriction.origin};
}

}  // namespace

bool Grant::covers(std::string_view candidate) const {
  if (kind != GrantKind::file) return is_within(candidate, path);
  return candidate == path || (includes(access, Access::write) && is_save_companion(path, candidate));
}

Reach Restriction::reach(std::string_view path) const {
  const Reach result = pattern.reach(path);
  const auto excepts = [&](const std::string& exception) { return is_within(path, exception); };
  return result == Reach::none || std::ranges::any_of(exceptions, excepts) ? Reach::none : result;
}

bool Restriction::affects(const Grant& grant) const {
  if (!hides && !includes(grant.access, Access::write)) return false;
  // A glob may match one of a writable file's companions.
  const bool companions = grant.kind == GrantKind::file && includes(grant.access, Access::write) && pattern.is_glob();
  return reach(companions ? parent_path(grant.path) : grant.path) != Reach::none || grant.covers(pattern.root());
}

Hiding Restriction::hiding_in(const Grant& grant) const {
  if (!hides || !includes(grant.access, Access::read) || !affects(grant)) return Hiding::none;
  const bool siblings_change = includes(grant.access, Access::write) && grant.is_tree();
  return pattern.is_glob() || siblings_change ? Hiding::by_name : Hiding::by_splitting;
}

const Restriction* find_restriction(const std::vector<Restriction>& restrictions, std::string_view path, Reach least,
                                    bool hiding_only) {
  for (const Restriction& restriction : restrictions) {
    if ((restriction.hides || !hiding_only) && restriction.reach(path) >= least) return &restriction;
  }
  return nullptr;
}

bool moves_nearer_restriction(const FilePolicy& files, std::string_view from, std::string_view to) {
  const auto overlaps = [&](const std::string& lifted) { return is_within(from, lifted) || is_within(lifted, from); };
  const auto nearer = [&](const Restriction& rule) {
    return rule.reach(to) != Reach::none &&
           (rule.pattern.is_nearer(to, from) || std::ranges::any_of(rule.exceptions, overlaps));
  };
  return std::ranges::any_of(files.restrictions, nearer) || std::ranges::any_of(files.inactive, nearer);
}

bool is_wholly_writable(const FilePolicy& files, std::string_view directory) {
  const Grant* grant = decide_file(files, directory, Access::write).grant;
  return grant != nullptr && grant->is_tree() &&
         find_restriction(files.restrictions, directory, Reach::passing) == nullptr;
}

bool is_restricted_deeper(const FilePolicy& files, std::string_view path) {
  return std::ranges::any_of(files.restrictions, [&](const Restriction& rule) {
    return rule.pattern.may_end_in(base_name(path)) && rule.reach(parent_path(path)) != Reach::none;
  });
}

const Restriction* find_matched_link(const FilePolicy& files, const Strings& links, bool hiding_only) {
  for (const std::string& link : links) {
    for (const Restriction& rule : files.restrictions) {
      if ((rule.hides || !hiding_only) && rule.pattern.is_glob() && rule.reach(link) == Reach::covered) return &rule;
    }
  }
  return nullptr;
}

Substitute substitute_for(const FilePolicy& files, std::string_view path, const Strings& links) {
  const auto any_rule = [&](auto is_wanted) {
    const auto applies = [&](const Restriction& rule) {
      const auto covers = [&](std::string_view name) { return rule.reach(name) == Reach::covered; };
      return rule.hides && is_wanted(rule) &&
             (covers(path) || (rule.pattern.is_glob() && std::ranges::any_of(links, covers)));
    };
    return std::ranges::any_of(files.restrictions, applies) || std::ranges::any_of(files.inactive, applies);
  };
  const bool served = any_rule([](const Restriction& rule) { return rule.substitute == Substitute::served; });
  if (!served && !any_rule([](const Restriction& rule) { return rule.substitute == Substitute::masked; }))
    return Substitute::none;
  const auto forbids = [&](const Restriction& rule) {
    return rule.substitute == Substitute::none && (!served || rule.lifting != Lifting::by_bypass);
  };
  if (any_rule(forbids)) return Substitute::none;
  if (served) return Substitute::served;
  return decide_file(files, path, Access::read).grant != nullptr ? Substitute::masked : Substitute::none;
}

FileDecision decide_file(const FilePolicy& files, std::string_view path, Access access) {
  return decide(files, path, access, [&](const Grant& grant) { return grant.covers(path); });
}

FileDecision decide_name(const FilePolicy& files, std::string_view path) {
  return decide(files, path, Access::write, [&](const Grant& grant) {
    return grant.kind != GrantKind::device && grant.covers(path) &&
           (grant.kind == GrantKind::file || grant.path != path);
  });
}

Verdict explain_file(const FilePolicy& files, const FileDecision& decision, Access access, std::string_view fix_path,
                     bool fix_is_directory) {
  if (decision.restriction != nullptr && decision.restriction->substitute != Substitute::none)
    return explain_substitute(*decision.restriction, access);
  if (decision.restriction != nullptr && decision.restriction->git_directory) {
    const GitEntry entry = classify_git_path(decision.restriction->pattern.root(), fix_path).entry;
    return {.rule = Rule::git_directory,
            .reason = why_not_free(entry),
            .origin = decision.restriction->origin,
            .fix = entry == GitEntry::unlisted ? Fix{Fix::bypass_protection, std::string(fix_path)} : Fix{}};
  }
  if (decision.restriction != nullptr) return explain_restriction(*decision.restriction, decision.grant != nullptr);
  if (decision.grant != nullptr) {
    return {.allowed = true,
            .rule = Rule::granted,
            .reason = std::string(access_name(decision.grant->access)) + " access to " + decision.grant->path,
            .origin = decision.grant->origin};
  }
  if (access != Access::read && files.read_only) {
    return {.rule = Rule::read_only_mode, .reason = "the mode is read_only", .fix = {Fix::mode, "workspace_write"}};
  }
  const Fix::Flag for_directory = access == Access::read ? Fix::read : Fix::allow;
  const Fix::Flag for_file = access == Access::read ? Fix::read_file : Fix::allow_file;
  return {.rule = Rule::not_granted,
          .reason = access == Access::read ? "outside the readable paths" : "outside the writable paths",
          .fix = {fix_is_directory ? for_directory : for_file, std::string(fix_path)},
          .approvable = true};
}

const SocketGrant* find_socket_grant(const FilePolicy& files, std::string_view path, bool bind) {
  for (const SocketGrant& grant : files.sockets) {
    const bool covered = grant.scope == SocketScope::subtree
                             ? is_within(path, grant.path)
                             : grant.path == (grant.scope == SocketScope::directory ? parent_path(path) : path);
    if (covered && (grant.bind || !bind)) return &grant;
  }
  return nullptr;
}

Verdict socket_verdict(const FilePolicy& files, const std::string& path) {
  const SocketGrant* grant = find_socket_grant(files, path, false);
  for (const auto* list : {&files.restrictions, &files.inactive}) {
    for (const Restriction& restriction : *list) {
      // Naming one socket opens it even among credentials, as an ssh-agent's may be.
      const bool named =
          grant != nullptr && grant->scope == SocketScope::file && restriction.lifting == Lifting::by_bypass;
      if (restriction.hides && !named && restriction.reach(path) == Reach::covered) {
        return explain_restriction(restriction, false);
      }
    }
  }
  if (grant != nullptr) {
    return {.allowed = true, .rule = Rule::granted, .reason = "a granted unix socket", .origin = grant->origin};
  }
  return {.rule = Rule::host_socket,
          .reason = "a unix socket of the host",
          .fix = path.starts_with('/') ? Fix{Fix::allow_unix_socket, path} : Fix{}};
}

const Restriction* find_git_directory(const FilePolicy& files, std::string_view path) {
  return find_restriction(files.git_directories, path, Reach::covered);
}

bool is_fresh_copy(std::string_view path) {
  return base_name(path).starts_with(kFreshPrefix);
}

std::string_view access_name(Access access) {
  constexpr std::array<std::string_view, 4> kNames{"none", "read", "write", "readwrite"};
  return kNames.at(static_cast<std::size_t>(access));
}

}  // namespace cordon
