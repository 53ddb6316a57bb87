#include "policy/build/live_grants.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/build/file_rules.h"
#include "policy/build/git_access.h"
#include "policy/build/network_rules.h"
#include "policy/build/permissions.h"
#include "policy/rules/ceiling.h"
#include "policy/rules/git_access.h"

namespace cordon {
namespace {

const Origin kLiveOrigin{Origin::Kind::live_grant};

struct FileFlag {
  Fix::Flag tree;
  Fix::Flag file;
  Access access;
};

constexpr std::array<FileFlag, 3> kFileFlags{{{Fix::allow, Fix::allow_file, Access::readwrite},
                                              {Fix::read, Fix::read_file, Access::read},
                                              {Fix::write, Fix::write_file, Access::write}}};

const FileFlag* find_file_flag(const LiveGrant& grant) {
  const auto* found = std::ranges::find_if(
      kFileFlags, [&](const FileFlag& row) { return row.tree == grant.flag || row.file == grant.flag; });
  return found == kFileFlags.end() ? nullptr : found;
}

bool is_single_file(const LiveGrant& grant) {
  return find_file_flag(grant)->file == grant.flag;
}

// The sandbox is at work while the user types, and could point a symlink of its own anywhere.
std::string real_path(const GrantContext& context, const LiveGrant& grant, const std::string& path) {
  if (!path.starts_with('/')) throw Error("empty-path", grant.text() + " is not a path", "name a file or directory");
  const CanonicalPath traced = trace_path(path);
  if (traced.loops) throw Error("path-not-found", grant.text() + " is a loop of symlinks", "check the path");
  if (const auto link = std::ranges::find_if(traced.links, context.writable); link != traced.links.end()) {
    const FileDecision decision = decide_file(context.policy.files, *link, Access::write);
    if (decision.restriction == nullptr) {
      throw Error("path-through-symlink", grant.text() + " goes through " + *link + ", which the sandbox can change",
                  "if you mean " + traced.path + ", name that");
    }
  }
  return traced.path;
}

void require_not_hidden(const FilePolicy& files, const std::string& path) {
  for (const auto* rules : {&files.restrictions, &files.inactive}) {
    const Restriction* rule = find_restriction(*rules, path, Reach::covered, true);
    if (rule == nullptr) continue;
    throw Error("path-hidden", path + " is hidden by " + rule->origin.text(),
                rule->lifting == Lifting::by_bypass
                    ? "if the command really must have it, add --bypass-protection " + shell_word(path)
                    : "choose another path");
  }
}

LiveGrants settle_file(const GrantContext& context, const LiveGrant& grant) {
  const FileFlag& row = *find_file_flag(grant);
  const std::string path = real_path(context, grant, grant.value);
  require_not_hidden(context.policy.files, path);
  const auto status = status_of(path);
  const int error = errno;
  const bool may_appear =
      is_single_file(grant) && includes(row.access, Access::write) && is_directory(std::string(parent_path(path)));
  if (!status && (error != ENOENT || !may_appear))
    throw Error("path-not-found", grant.text() + ": " + errno_text(error), "check the path, or create it first");
  const bool directory = status && S_ISDIR(status->st_mode);
  if (directory && is_single_file(grant))
    throw Error("not-a-file", grant.text() + " is a directory", "use --allow, --read or --write");
  return {{directory ? row.tree : row.file, path}};
}

// Makes a change to the restrictions as a whole, and sorts them again by whether a grant reaches them.
void with_all_restrictions(FilePolicy& files, const auto& change) {
  std::ranges::move(std::exchange(files.inactive, {}), std::back_inserter(files.restrictions));
  change();
  finish_file_policy(files);
}

void widen_file(Policy& policy, const HostEnv& /*host*/, const LiveGrant& grant) {
  with_all_restrictions(policy.files, [&] {
    policy.files.grants.push_back({.path = grant.value,
                                   .access = access_of(grant),
                                   .kind = is_single_file(grant) ? GrantKind::file : GrantKind::tree,
                                   .origin = kLiveOrigin,
                                   .executable = false,
                                   .live = true});
  });
}

// A symlink put there since would lead the grant elsewhere, and a $ would be taken for a variable.
bool still_means_the_same(const LiveGrant& grant) {
  return !contains(grant.value, "$") && canonical_path(grant.value) == grant.value;
}

void load_file(Settings& settings, const LiveGrant& grant, const Origin& origin) {
  if (still_means_the_same(grant) && is_directory(grant.value) != is_single_file(grant))
    settings.filesystem.grants.push_back({grant.value, access_of(grant), is_single_file(grant), origin});
}

LiveGrants settle_bypass(const GrantContext& context, const LiveGrant& grant) {
  const std::string target = real_path(context, grant, grant.value);
  const std::string spelled = lexical_path(grant.value);
  const std::string link = join_path(canonical_path(parent_path(spelled)), base_name(spelled));
  const FilePolicy& files = context.policy.files;
  for (const auto* rules : {&files.restrictions, &files.inactive}) {
    for (const Restriction& rule : *rules) {
      if (rule.lifting == Lifting::by_bypass || rule.reach(target) != Reach::covered) continue;
      throw Error("cannot-bypass",
                  target + " is " + (rule.hides ? "hidden" : "protected") + " by " + rule.origin.text(),
                  "--bypass-protection lifts only cordon's default rules, and never those for its own files");
    }
  }
  if (link == target) return {{grant.flag, target}};
  return {{grant.flag, link}, {grant.flag, target}};
}

void widen_bypass(Policy& policy, const HostEnv& /*host*/, const LiveGrant& grant) {
  with_all_restrictions(policy.files, [&] { lift_restrictions(policy.files, grant.value); });
}

void load_bypass(Settings& settings, const LiveGrant& grant, const Origin& origin) {
  if (still_means_the_same(grant)) settings.filesystem.bypass.push_back({grant.value, origin, false, true});
}

LiveGrants settle_socket(const GrantContext& context, const LiveGrant& grant) {
  if (grant.value.starts_with('@')) return {grant};
  FilePolicy files = context.policy.files;
  const std::string path = real_path(context, grant, grant.value);
  files.sockets.insert(files.sockets.begin(), {path});
  if (const Verdict verdict = socket_verdict(files, path); !verdict.allowed)
    throw Error("path-hidden", path + " is hidden by " + verdict.origin.text(), "choose another path");
  return {{grant.flag, path}};
}

void widen_socket(Policy& policy, const HostEnv& /*host*/, const LiveGrant& grant) {
  policy.files.sockets.insert(policy.files.sockets.begin(), {.path = grant.value, .origin = kLiveOrigin});
}

void load_socket(Settings& settings, const LiveGrant& grant, const Origin& origin) {
  if (grant.value.starts_with('@') || still_means_the_same(grant))
    settings.filesystem.unix_sockets.push_back({.path = grant.value, .origin = origin});
}

HostRule host_rule(const LiveGrant& grant) {
  NetworkSettings settings;
  settings.allow_domains.push_back({grant.value, kLiveOrigin});
  return resolve_network(settings, HostEnv{}, false).allowed.at(0);
}

LiveGrants settle_host(const GrantContext& context, const LiveGrant& grant) {
  const HostPattern pattern = host_rule(grant).pattern;
  if (pattern.kind == HostPattern::Kind::exact) {
    const Verdict verdict = host_verdict(context.policy.network, HostPort{pattern.host, pattern.port});
    if (verdict.rule == Rule::host_denied || verdict.rule == Rule::forbidden_address) {
      const std::string origin = verdict.origin.text();
      throw Error("host-denied", grant.value + ": " + verdict.reason + (origin.empty() ? "" : " (" + origin + ")"),
                  "no grant outweighs that");
    }
  }
  return {{grant.flag, std::string(trim(grant.value))}};
}

void widen_host(Policy& policy, const HostEnv& host, const LiveGrant& grant) {
  NetworkPolicy& network = policy.network;
  if (network.mode == NetworkMode::open) return;
  if (network.mode == NetworkMode::off) resolve_parent_proxies(host, network);
  network.mode = NetworkMode::proxied;
  network.allowed.push_back(host_rule(grant));
}

void load_host(Settings& settings, const LiveGrant& grant, const Origin& origin) {
  NetworkSettings& network = settings.network;
  // Naming a host would close an open network to all the others.
  const bool open = network.block == false && network.allow_domains.empty() && network.network_profiles.empty();
  if (!open) network.allow_domains.push_back({grant.value, origin});
}

std::optional<PortRange> port_range(const std::string& text, const Origin& origin) {
  const std::size_t dash = text.find('-');
  const auto first = parse_port(text.substr(0, dash));
  const auto last = dash == std::string::npos ? first : parse_port(text.substr(dash + 1));
  return first && last && *first <= *last ? std::optional(PortRange{*first, *last, origin}) : std::nullopt;
}

LiveGrants settle_port(const GrantContext& /*context*/, const LiveGrant& grant) {
  if (port_range(grant.value, {})) return {grant};
  throw Error("bad-port", grant.text() + " is not a port", "give a number from 1 to 65535, or a range like 3000-3010");
}

void add_port(auto& network, const LiveGrant& grant, const Origin& origin) {
  if (const auto range = port_range(grant.value, origin))
    (grant.flag == Fix::Flag::open_port ? network.open_ports : network.listen_ports).push_back(*range);
}

void widen_port(Policy& policy, const HostEnv& /*host*/, const LiveGrant& grant) {
  add_port(policy.network, grant, kLiveOrigin);
}

void load_port(Settings& settings, const LiveGrant& grant, const Origin& origin) {
  add_port(settings.network, grant, origin);
}

LiveGrants settle_push(const GrantContext& /*context*/, const LiveGrant& grant) {
  check_push_glob({grant.value, Origin::flag("--git-push")});
  return {grant};
}

void widen_push(Policy& policy, const HostEnv& /*host*/, const LiveGrant& grant) {
  policy.git_push.push_back({grant.value, kLiveOrigin});
}

void load_push(Settings& settings, const LiveGrant& grant, const Origin& origin) {
  settings.git.push.push_back({grant.value, origin});
}

// clang-format off
constexpr auto kLiveFlags = std::to_array<LiveFlag>({
    {Fix::bypass_protection, "", "PATH", "Lift a built-in hide or protect rule; grants nothing", true, settle_bypass, widen_bypass, load_bypass},
    {Fix::allow, "-a,", "DIR", "Read and write a directory", true, settle_file, widen_file, load_file},
    {Fix::read, "-r,", "DIR", "Read a directory", true, settle_file, widen_file, load_file},
    {Fix::write, "-w,", "DIR", "Write a directory without reading it", true, settle_file, widen_file, load_file},
    {Fix::allow_file, "", "FILE", "Read and write one file, atomic saves included", true, settle_file, widen_file, load_file},
    {Fix::read_file, "", "FILE", "Read one file", true, settle_file, widen_file, load_file},
    {Fix::write_file, "", "FILE", "Write one file without reading it", true, settle_file, widen_file, load_file},
    {Fix::allow_domain, "", "HOST", "Allow a host, *.domain, HOST:PORT or URL glob", false, settle_host, widen_host, load_host},
    {Fix::open_port, "", "PORT", "Allow a port, or FIRST-LAST, on the host's loopback", false, settle_port, widen_port, load_port},
    {Fix::listen_port, "", "PORT", "Accept connections from other machines on this port", false, settle_port, widen_port, load_port},
    {Fix::allow_unix_socket, "", "PATH", "Connect to a host socket (@NAME for an abstract one)", true, settle_socket, widen_socket, load_socket},
    {Fix::git_push, "", "[BRANCH-GLOB]", "Let git push these branches, or all, to the repository's own remotes", false, settle_push, widen_push, load_push},
    {Fix::env, "", "NAME", "Print the command that restarts with this variable"},
    {Fix::allow_net, "", "", "The same for an open network"},
    {Fix::allow_endpoint, "", "SERVICE:METHOD:GLOB", "The same for a credential's endpoint"},
    {Fix::allow_command, "", "NAME", "The same for a blocked command"},
    {Fix::mode, "", "MODE", "The same for another mode"},
    {Fix::scratch, "", "", "The same for a throw-away TMPDIR"},
});
// clang-format on

std::vector<Right> rights_of(const LiveGrant& grant) {
  using Kind = Right::Kind;
  std::vector<Right> rights;
  if (includes(access_of(grant), Access::read)) rights.push_back({Kind::read, grant.value});
  if (includes(access_of(grant), Access::write)) rights.push_back({Kind::write, grant.value});
  if (grant.flag == Fix::allow_domain) rights.push_back({Kind::host, host_rule(grant).pattern.text()});
  if (grant.flag == Fix::open_port) rights.push_back({Kind::open_port, grant.value});
  if (grant.flag == Fix::listen_port) rights.push_back({Kind::listen_port, grant.value});
  if (grant.flag == Fix::allow_unix_socket) rights.push_back({Kind::socket, grant.value});
  if (grant.flag == Fix::bypass_protection) rights.push_back(Right::of(Feature::bypass_protection));
  if (grant.flag == Fix::git_push) rights.push_back(Right::of(Feature::git_push));
  return rights;
}

bool traps_reads(const Policy& policy) {
  return policy.watch != Watch::none && policy.watch != Watch::writes;
}

// A tool is vetted once, on the ground that no sandbox can change it.
bool holds_a_tool(const Policy& policy, const std::string& path) {
  return policy.tools && std::ranges::any_of(*policy.tools, [&](const auto& tool) {
           return is_within(tool.second.executable, path) && !policy.may_write(tool.second.executable);
         });
}

std::string why_restart_for_file(const Policy& policy, const LiveGrant& grant) {
  const std::string& path = grant.value;
  const bool writes = includes(access_of(grant), Access::write);
  if (policy.watch == Watch::none) return "under --watch none the kernel alone decides about files";
  if (writes && policy.files.read_only) return "the mode is read_only";
  if (!writes && !traps_reads(policy)) return "this run's reads are not trapped, so the kernel alone decides them";
  const bool is_special = (is_within(path, "/dev") && !is_within(path, "/dev/shm")) || is_within(path, "/proc");
  if (is_special || path == "/") return "devices and /proc are granted only at the start";
  if (writes && holds_a_tool(policy, path)) return "it holds the program of a brokered tool";
  if (widen_policy(policy, HostEnv{}, {grant}).files.case_blind_tree != policy.files.case_blind_tree)
    return "that directory ignores case, so its protected names have other spellings";
  return "";
}

}  // namespace

std::span<const LiveFlag> live_flags() {
  return kLiveFlags;
}

const LiveFlag* find_live_flag(Fix::Flag flag) {
  const auto* found = std::ranges::find(kLiveFlags, flag, &LiveFlag::flag);
  return found == kLiveFlags.end() ? nullptr : found;
}

const LiveFlag* find_live_flag(std::string_view name) {
  const auto* found = std::ranges::find(kLiveFlags, name, &LiveFlag::name);
  return found == kLiveFlags.end() ? nullptr : found;
}

std::string flags_text(const LiveGrants& grants) {
  Strings words;
  for (const LiveGrant& grant : grants) words.push_back(grant.text());
  return join(words, " ");
}

Access access_of(const LiveGrant& grant) {
  const FileFlag* row = find_file_flag(grant);
  return row == nullptr ? Access::none : row->access;
}

LiveGrants settle_grants(const GrantContext& context, const LiveGrants& typed) {
  LiveGrants settled;
  // In the table's order, so that a path is uncovered before it is granted.
  Policy policy = context.policy;
  for (const LiveFlag& row : kLiveFlags) {
    for (const LiveGrant& grant : typed) {
      if (grant.flag != row.flag) continue;
      for (LiveGrant& each :
           row.settle ? row.settle({policy, context.host, context.writable}, grant) : std::vector{grant}) {
        require_within_ceiling(policy, Feature::live_grants, each);
        if (row.flag == Fix::bypass_protection) row.widen(policy, context.host, each);
        if (std::ranges::count(settled, each) == 0) settled.push_back(std::move(each));
      }
    }
  }
  return settled;
}

void require_within_ceiling(const Policy& policy, Feature way, const LiveGrant& grant) {
  std::vector<Right> rights = rights_of(grant);
  rights.insert(rights.begin(), Right::of(way));
  for (const Right& right : rights) {
    if (const std::optional<Error> refusal = above_ceiling(policy.ceiling.get(), right)) throw Error(*refusal);
  }
}

Strings right_texts(const LiveGrant& grant) {
  Strings texts;
  for (const Right& right : rights_of(grant)) texts.push_back(right.text());
  return texts;
}

std::string why_restart(const Policy& policy, const LiveGrant& grant) {
  const LiveFlag* row = find_live_flag(grant.flag);
  if (grant.flag == Fix::env) return "a process gets its variables when it starts";
  if (grant.flag == Fix::git_push && !(policy.git_access && policy.git_access->fetches))
    return "this run began without a way to the repository's remotes";
  if (row == nullptr || row->widen == nullptr) return "it is fixed when a run starts";
  if (grant.flag == Fix::bypass_protection && policy.watch == Watch::none)
    return "under --watch none the kernel alone decides about files";
  return access_of(grant) == Access::none ? "" : why_restart_for_file(policy, grant);
}

std::string missing_part(const Policy& policy, const LiveGrant& grant) {
  if (!includes(access_of(grant), Access::read)) return "";
  const FileDecision before = decide_file(policy.files, grant.value, Access::read);
  if (before.grant != nullptr && !before.grant->live) return "";
  if (!traps_reads(policy)) return "it can be changed but not read, since this run's reads are not trapped";
  if (!is_single_file(grant)) return "programs there can be read but not executed";
  return is_executable_file(grant.value) ? "it can be read but not executed" : "";
}

Policy widen_policy(const Policy& policy, const HostEnv& host, const LiveGrants& grants) {
  Policy wider = policy;
  for (const LiveGrant& grant : grants) find_live_flag(grant.flag)->widen(wider, host, grant);
  return wider;
}

}  // namespace cordon
