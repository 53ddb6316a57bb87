#include "policy/build/build.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/random.h"
#include "policy/build/agent_launch.h"
#include "policy/build/file_rules.h"
#include "policy/build/git_access.h"
#include "policy/build/git_layout.h"
#include "policy/build/linked_settings.h"
#include "policy/build/network_rules.h"
#include "policy/build/toolchain_rules.h"
#include "policy/build/toolchains.h"
#include "policy/build/tools.h"
#include "policy/profile/profile.h"
#include "policy/rules/commands.h"
#include "policy/rules/environment.h"

namespace cordon {
namespace {

// FNV-1a. The cache records its workspace, and a run refuses a cache that names another.
std::uint64_t path_hash(std::string_view path) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : path) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

Strings shim_names(const Policy& policy) {
  Strings names = brokered_names(policy.commands);
  for (const std::string& name : names) {
    if (name.empty() || contains(name, "/") || name.starts_with('.') || name == "cordon" || name == kSessionCaller) {
      throw Error("bad-command-name", shell_word(name) + " cannot be brokered or blocked",
                  "give a program's bare name, such as git");
    }
  }
  if (!policy.open_urls.allow_origins.empty() || policy.open_urls.allow_localhost) names.emplace_back("xdg-open");
  // So that an agent can run `cordon why`, wherever cordon is installed.
  if (!names.empty() || policy.profile != "default") names.emplace_back("cordon");
  return names;
}

std::string find_executable(const Policy& policy, const HostEnv& host) {
  const std::string name(base_name(policy.argv[0]));
  if (std::ranges::count(policy.shims, name) > 0) return join_path(policy.shim_dir(), name);
  return find_command(policy.argv[0], host.get("PATH"), policy.cwd);
}

void name_directories(Policy& policy, const Settings& settings, const HostEnv& host) {
  if (policy.mode == Mode::workspace_write) policy.cache_dir = workspace_cache_dir(host, policy.workspace);
  if (policy.mode == Mode::workspace_write || settings.scratch) {
    const std::string base = host.get("TMPDIR");
    policy.tmpdir = join_path(canonical_path(base.starts_with('/') && is_directory(base) ? base : "/tmp"),
                              "cordon-" + random_hex(5));
  }
}

void build_environment(Policy& policy, const Settings& settings, const HostEnv& host) {
  FilteredEnvironment filtered = filter_environment(host.variables, settings.environment, policy.network);
  policy.withheld_variables = std::move(filtered.withheld);
  Environment& environment = policy.environment = std::move(filtered.passed);
  // ENV can name sh's start-up file, but a plain word is a stage, and without it a Makefile acts on its default one.
  // A tool does not get it: its shell could find a file of that name that the sandbox wrote.
  const std::string stage = host.get("ENV");
  if (stage.find_first_of("/.~$`") == std::string::npos && !looks_secret("ENV", stage) &&
      std::erase(policy.withheld_variables, "ENV") > 0) {
    environment["ENV"] = stage;
  }
  const Strings& forwarded = settings.environment.forward;
  Environment own;
  if (!policy.tmpdir.empty()) own["TMPDIR"] = policy.tmpdir;
  if (policy.mode == Mode::read_only) own["GIT_OPTIONAL_LOCKS"] = "0";  // or `git status` tries to write the index
  for (const char* name : {"TMP", "TEMP", "XDG_RUNTIME_DIR"}) {
    if (!policy.tmpdir.empty() && host.variables.contains(name)) own[name] = policy.tmpdir;
  }
  for (const auto& [name, value] : own) {
    // Even if it is forwarded, an unset TMPDIR must name a place that can be written.
    if (std::ranges::count(forwarded, name) > 0 && (environment.contains(name) || value != policy.tmpdir)) continue;
    environment[name] = value;
  }
  for (const auto& [name, value] : settings.environment.set) {
    environment[name] = expand_variables(value, host, policy.workspace, policy.tmpdir).value_or(value);
  }
  if (!policy.shims.empty()) {
    environment["PATH"] =
        policy.shim_dir() + ":" + (environment.contains("PATH") ? environment["PATH"] : "/usr/bin:/bin");
  }
  if (!settings.broker.tools.empty() && !policy.shims.empty())
    environment.emplace("BASH_ENV", join_path(policy.public_dir(), kBashStartFile));
  drop_outer_git_access(environment);
  environment["CORDON_SANDBOX"] = mode_name(policy.mode);
  if (policy.cwd != host.cwd) environment["PWD"] = policy.cwd;
}

void build_files(Policy& policy, const Settings& settings, const HostEnv& host) {
  policy.files.read_only = policy.mode == Mode::read_only;
  FileRuleBuilder rules(policy, host);
  rules.grant_devices(settings.allow_gpu);
  rules.grant_workspace(settings.workdir_access);
  if (!policy.files.read_only && !settings.private_tmp) rules.grant_shared_temp();
  if (!policy.tmpdir.empty()) rules.grant_own_directory(policy.tmpdir, Access::readwrite, "TMPDIR");
  if (!policy.cache_dir.empty())
    rules.grant_own_directory(policy.cache_dir, Access::readwrite, "the workspace's cache");
  if (policy.network.needs_proxy() || !policy.shims.empty()) {
    rules.grant_own_directory(policy.public_dir(), Access::read, "cordon's shims");
  }
  rules.grant_settings(settings.filesystem.grants, settings.filesystem.create_directories);
  rules.grant_sockets(settings.filesystem.unix_sockets);

  rules.grant_support(path_toolchains(host, rules.writable()), "a toolchain on PATH");
  rules.grant_support(program_installation(policy.executable, host, rules.writable()), "the command's installation");
  rules.grant_support(files_above(policy.workspace, settings.filesystem.read_above), "filesystem.read_above");
  rules.grant_support({"/proc/self/exe"}, "cordon itself");
  rules.grant_support({"/etc/resolv.conf"}, "system");
  rules.grant_support(certificate_paths(policy.environment), "a certificate variable");
  if (decide_file(policy.files, canonical_path(host.home + "/.gitconfig"), Access::read).grant != nullptr ||
      decide_file(policy.files, canonical_path(host.xdg("XDG_CONFIG_HOME") + "/git/config"), Access::read).grant !=
          nullptr) {
    const GitUserFiles git = git_user_files(host);
    rules.grant_support(git.configs, "git's user config");
    rules.grant_support(git.data, "git's user config");
    for (const std::string& hooks : git.hook_paths) {
      if (hooks.starts_with('/')) rules.grant_support({hooks}, "git's user config");
    }
  }
  rules.restrict_and_finish(settings.filesystem);
  grant_linked_settings(policy, host);
  for (const std::string& quiet : settings.filesystem.quiet) {
    if (const auto path = expand_variables(quiet, host, policy.workspace, policy.tmpdir))
      policy.files.quiet.push_back(lexical_path(join_path(policy.workspace, *path)));
  }
}

// Some rules can only be kept if the supervisor sees every open.
void settle_watch(Policy& policy, const Settings& settings) {
  const auto needs_traps = [&](const char* feature) {
    if (policy.watch != Watch::none) return;
    throw Error("watch-conflict", std::string(feature) + " cannot work under --watch none", "leave out one of the two");
  };
  if (settings.rollback.enabled) needs_traps("rollback");
  if (settings.approvals.capability_elevation) needs_traps("--capability-elevation");
  if (policy.watch == Watch::none) return;
  const bool saves_a_file = std::ranges::any_of(policy.files.grants, [](const Grant& grant) {
    return grant.kind == GrantKind::file && grant.access == Access::readwrite;
  });
  const bool needs_reads = settings.approvals.capability_elevation || (saves_a_file && !settings.watch);
  if (policy.files.hides_by_name || (needs_reads && policy.watch < Watch::refusals)) policy.watch = Watch::all;
  if (settings.filesystem.list_ancestors) policy.files.listed_above = policy.workspace;
}

void add_routes(const auto& rules, std::optional<Decision> fallback, std::vector<ApprovalRoute>& routes) {
  if (fallback == Decision::approve) routes.emplace_back();
  for (const auto& rule : rules) {
    if (rule.decision == Decision::approve) routes.push_back(rule.approval);
  }
}

void add_routes(const EndpointPolicy& endpoints, std::vector<ApprovalRoute>& routes) {
  add_routes(endpoints.rules, endpoints.fallback, routes);
}

void add_routes(const ToolEdgeSettings& edge, std::vector<ApprovalRoute>& routes) {
  add_routes(edge.invocations.rules, edge.invocations.fallback, routes);
  for (const ToolCredentialUse& use : edge.sandbox.credentials) add_routes(use.endpoints, routes);
}

}  // namespace

Tier resolve_tier(const Settings& settings) {
  const bool unconfined = settings.mode && parse_mode(*settings.mode) == Mode::danger_full_access;
  const Tier implied = unconfined ? Tier::direct : Tier::sandbox;
  const Tier tier = settings.tier ? parse_tier(settings.tier->value) : implied;
  if (settings.mode && settings.tier && tier_info(tier).isolates_rights == unconfined) {
    throw Error("isolation-conflict",
                fmt::format("the tier {} ({}) {}, which contradicts the mode {} ({})", tier_name(tier),
                            settings.tier->origin.text(), unconfined ? "confines" : "confines nothing",
                            settings.mode->value, settings.mode->origin.text()),
                unconfined
                    ? "for a confined run give --mode workspace_write; for an unconfined one, --tier direct"
                    : "for a confined run give --tier sandbox; for an unconfined one, --mode danger_full_access");
  }
  return settings.worktree ? std::max(tier, Tier::worktree) : tier;
}

ApprovalRules approval_rules(const Settings& settings) {
  ApprovalRules rules = settings.approvals;
  std::vector<ApprovalRoute>& routes = rules.routes;
  if (rules.capability_elevation) routes.emplace_back();
  for (const auto& [name, credential] : settings.network.custom_credentials) add_routes(credential.endpoints, routes);
  for (const auto& [name, credential] : settings.broker.credentials) add_routes(credential.route.endpoints, routes);
  for (const auto& [name, tool] : settings.broker.tools) {
    if (tool.sandbox) add_routes(*tool.sandbox, routes);
    for (const auto& [caller, edge] : tool.from) add_routes(edge, routes);
  }
  return rules;
}

std::string resolve_workspace(const Settings& settings, const HostEnv& host) {
  std::string workspace = canonical_path(join_path(host.cwd, settings.workdir.value_or(".")));
  if (!is_directory(workspace) || (settings.workdir && settings.workdir->empty())) {
    throw Error("workspace-not-found",
                "the workspace " + shell_word(settings.workdir.value_or(workspace)) + " is not a directory",
                "check --workdir");
  }
  return workspace;
}

std::string workspace_caches_dir(const HostEnv& host) {
  return host.cache_dir() + "/workspaces";
}

std::string workspace_cache_dir(const HostEnv& host, const std::string& workspace) {
  return fmt::format("{}/{:016x}/cache", workspace_caches_dir(host), path_hash(workspace));
}

Policy build_policy(const Settings& asked, const HostEnv& host, const Strings& argv) {
  Policy policy{.profile = asked.profile,
                .profile_from_command = asked.profile_from_command,
                .notices = asked.notices,
                .worktree = asked.worktree,
                .waivers = parse_waivers(asked.waive),
                .commands = command_rules(asked.broker),
                .approvals = approval_rules(asked),
                .rollback = asked.rollback,
                .open_urls = asked.open_urls,
                .secrets = asked.environment.secrets,
                .keep_processes = asked.keep_processes};
  if (asked.mode) {
    policy.mode = parse_mode(*asked.mode);
    policy.mode_origin = asked.mode->origin;
  }
  policy.agent_hooks = asked.agent_hooks;
  policy.tier = resolve_tier(asked);
  if (asked.tier && parse_tier(asked.tier->value) == policy.tier) policy.tier_origin = asked.tier->origin;
  if (!asked.mode && !policy.confined()) {
    policy.mode = Mode::danger_full_access;
    policy.mode_origin = Origin::own("the tier");
  }
  policy.preload = asked.preload;
  if (asked.watch) policy.watch = parse_watch(*asked.watch);
  policy.workspace = resolve_workspace(asked, host);
  policy.cwd = is_within(host.cwd, policy.workspace) ? host.cwd : policy.workspace;
  policy.argv = argv;
  policy.acp = speaks_acp(asked, policy);
  if (policy.tier == Tier::sandbox) {
    if (asked.supervised) policy.shims = shim_names(policy);
    policy.run_dir = host.cache_dir() + "/run/" + random_hex(5);
  }
  if (!argv.empty() && policy.tier != Tier::container) policy.executable = find_executable(policy, host);
  if (!policy.confined()) {
    policy.watch = Watch::none;
    policy.network.mode = NetworkMode::open;
    policy.environment = host.variables;
    if (policy.cwd != host.cwd) policy.environment["PWD"] = policy.cwd;
    return policy;
  }
  if (!asked.workdir && asked.workdir_access != Access::none && is_within(host.home, policy.workspace)) {
    throw Error("workspace-too-wide", "the current directory, " + policy.workspace + ", holds all of your files",
                "change to a project, or name one with --workdir");
  }
  if (!argv.empty()) policy.argv.insert(policy.argv.end(), asked.command_args.begin(), asked.command_args.end());
  if (!argv.empty())
    policy.argv.insert(policy.argv.begin() + 1, asked.command_options.begin(), asked.command_options.end());
  policy.repository = find_repository(policy.workspace);
  policy.network = resolve_network(asked.network, host, asked.approvals.capability_elevation);
  withhold_tool_credentials(asked, host, policy.workspace, policy.network);
  const bool serves_git = needs_git_access(policy, asked, host);
  if (serves_git && policy.shims.empty()) policy.shims = {"cordon"};
  name_directories(policy, asked, host);
  build_environment(policy, asked, host);
  build_files(policy, asked, host);
  settle_watch(policy, asked);
  if (!asked.command_options.empty()) replace_inner_sandbox(policy);
  announce_key_question(policy, host);
  add_toolchains(policy, asked, host);
  if (serves_git) add_git_access(policy, asked, host);
  if (!serves_git && !asked.git.push.empty())
    policy.notices.emplace_back("--git-push has no effect without a supervisor, or in a container");
  return policy;
}

}  // namespace cordon
