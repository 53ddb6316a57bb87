#include "cli/flags/policy_flags.h"

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/wildcard.h"
#include "cli/flags/nono_spellings.h"
#include "policy/build/permissions.h"
#include "policy/profile/edit.h"

namespace cordon {
namespace {

struct GrantFlag {
  const char* name;
  const char* short_name;
  Access access;
  bool single_file;
  const char* help;
};

constexpr std::array<GrantFlag, 6> kGrantFlags{{
    {"--allow", "-a,", Access::readwrite, false, "Read and write a directory"},
    {"--read", "-r,", Access::read, false, "Read a directory"},
    {"--write", "-w,", Access::write, false, "Write a directory without reading it"},
    {"--allow-file", "", Access::readwrite, true, "Read and write one file, atomic saves included"},
    {"--read-file", "", Access::read, true, "Read one file"},
    {"--write-file", "", Access::write, true, "Write one file without reading it"},
}};

struct SocketFlag {
  const char* name;
  SocketScope scope;
  bool bind;
  const char* help;
};

constexpr std::array<SocketFlag, 6> kSocketFlags{{
    {"--allow-unix-socket", SocketScope::file, false, "Connect to a host socket (@NAME for an abstract one)"},
    {"--allow-unix-socket-bind", SocketScope::file, true, "Connect to or create that socket"},
    {"--allow-unix-socket-dir", SocketScope::directory, false, "Connect to the sockets in a directory"},
    {"--allow-unix-socket-dir-bind", SocketScope::directory, true, "Connect to or create those"},
    {"--allow-unix-socket-subtree", SocketScope::subtree, false, "Connect to the sockets beneath a directory"},
    {"--allow-unix-socket-subtree-bind", SocketScope::subtree, true, "Connect to or create those"},
}};

void apply_file_flags(const PolicyFlags& flags, FilesystemSettings& files) {
  for (std::size_t i = 0; i < kGrantFlags.size(); ++i) {
    const GrantFlag& flag = kGrantFlags[i];
    for (const std::string& path : flags.grants[i])
      files.grants.push_back({path, flag.access, flag.single_file, Origin::flag(flag.name), true});
  }
  for (std::size_t i = 0; i < kSocketFlags.size(); ++i) {
    const SocketFlag& flag = kSocketFlags[i];
    for (const std::string& path : flags.sockets[i])
      files.unix_sockets.push_back({path, flag.scope, flag.bind, Origin::flag(flag.name), true});
  }
  for (const std::string& pattern : flags.protect)
    files.protect.push_back({pattern, Origin::flag("--protect"), false, true});
  for (const std::string& pattern : flags.deny) files.hide.push_back({pattern, Origin::flag("--deny"), false, true});
  for (const std::string& pattern : flags.mask)
    files.hide.push_back({.pattern = pattern, .origin = Origin::flag("--mask"), .from_flag = true, .masks = true});
  for (const std::string& path : flags.bypass)
    files.bypass.push_back({path, Origin::flag("--bypass-protection"), false, true});
}

void append(Strings& list, const Strings& more) {
  list.insert(list.end(), more.begin(), more.end());
}

}  // namespace

void add_policy_flags(Command& command, PolicyFlags& flags) {
  command.repeated("-p,--profile", "NAME|FILE", flags.profiles.named,
                   "The profile, or several to merge; by default the one named like the command");
  command.repeated("--extends", "NAME|FILE", flags.profiles.bases,
                   "One more profile, merged before those of --profile");
  command.option("--mode", "MODE", flags.mode, "read_only, workspace_write (default) or danger_full_access");
  command.option("--tier", "TIER", flags.tier, "direct, worktree, sandbox (default) or container");
  command.flag("--worktree", flags.worktree, "Work in a git worktree and branch of its own");
  command.option("--workdir", "DIR", flags.workdir, "The workspace; by default the current directory");
  command.flag("--allow-cwd", flags.allow_cwd, "Grant the workspace even if the profile does not");
  for (std::size_t i = 0; i < kGrantFlags.size(); ++i) {
    const GrantFlag& flag = kGrantFlags[i];
    command.repeated(std::string(flag.short_name) + flag.name, flag.single_file ? "FILE" : "DIR", flags.grants[i],
                     flag.help);
  }
  command.repeated("--protect", "PATH|GLOB", flags.protect, "Keep a path from changing, whether or not it exists");
  command.repeated("--deny", "PATH|GLOB", flags.deny, "Hide a path, and protect it");
  command.repeated("--mask", "PATH|GLOB", flags.mask, "Show a file of settings without its secrets, and protect it");
  command.flag("--no-tool-config", flags.no_tool_config,
               "Leave out your toolchains' settings, registries and downloads");
  command.repeated("--bypass-protection", "PATH", flags.bypass, "Lift a built-in hide or protect rule; grants nothing");
  command.repeated("--suppress-save-prompt", "PATH", flags.quiet, "Leave refusals of this path out of the footer");
  command.flag("--scratch", flags.scratch, "Under read_only, add a throw-away TMPDIR");
  command.flag("--private-tmp", flags.private_tmp, "Close /tmp, /var/tmp and /dev/shm, leaving only TMPDIR");
  command.repeated("--env", "NAME", flags.env, "Forward a variable that would be withheld");
  command.option("--watch", "LEVEL", flags.watch, "Which opens are trapped: none, writes (default), refusals or all");
  command.flag("--no-preload", flags.no_preload, "Load no library of cordon's into the sandbox's programs");
  command.repeated("--waive", "GUARANTEE", flags.waive, "Run even if this guarantee cannot be given");
  add_network_flags(command, flags.network);
  for (std::size_t i = 0; i < kSocketFlags.size(); ++i)
    command.repeated(kSocketFlags[i].name, "PATH", flags.sockets[i], kSocketFlags[i].help);
  command.repeated("--git-push", "[BRANCH-GLOB]", flags.git_push,
                   "Let git push these branches, or all, to the repository's own remotes");
  command.options.back().implied = "*";
  command.repeated("--block-command", "NAME", flags.block_commands, "Refuse to run a command");
  command.repeated("--allow-command", "NAME", flags.allow_commands, "Lift a profile's block on a command");
  command.flag("--allow-gpu", flags.allow_gpu, "Open the GPU's devices");
  command.flag("--keep-processes", flags.keep_processes, "When the command ends, wait for what it left running");
  command.flag("--no-agent-hooks", flags.no_agent_hooks,
               "Do not tell the agent's model of the sandbox and its refusals");
  command.flag("--acp", flags.acp, "The command speaks ACP to an editor: keep it from acting through that editor");
  command.flag("--capability-elevation", flags.capability_elevation,
               "Ask a person about paths and hosts outside the grants");
  command.flag("--rollback", flags.rollback, "Save what changes, so that it can be undone");
  command.flag("--no-rollback", flags.no_rollback, "Save nothing, whatever config.json or the profile says");
  command.repeated("--rollback-exclude", "NAME|GLOB", flags.rollback_exclude,
                   "Leave matching paths out of the rollback");
}

Settings settings_from_flags(const PolicyFlags& flags, const HostEnv& host, const Strings& argv) {
  Settings settings = flags.profiles.load(host, argv.empty() ? "" : std::string(base_name(argv[0])), flags.workdir);
  if (flags.mode) settings.mode = {*flags.mode, Origin::flag("--mode")};
  if (flags.tier) settings.tier = {*flags.tier, Origin::flag("--tier")};
  if (flags.watch) settings.watch = {*flags.watch, Origin::flag("--watch")};
  if (flags.worktree) settings.worktree = Origin::flag("--worktree");
  if (flags.workdir) settings.workdir = flags.workdir;
  if (flags.allow_cwd && settings.workdir_access == Access::none) settings.workdir_access = Access::readwrite;
  settings.scratch |= flags.scratch;
  settings.tool_config &= !flags.no_tool_config;
  settings.private_tmp |= flags.private_tmp;
  settings.allow_gpu |= flags.allow_gpu;
  settings.agent_hooks &= !flags.no_agent_hooks;
  settings.acp = flags.acp;
  settings.preload = !flags.no_preload;
  settings.keep_processes |= flags.keep_processes;
  settings.approvals.capability_elevation |= flags.capability_elevation;
  if (flags.rollback && flags.no_rollback)
    throw Error("conflicting-flags", "--rollback contradicts --no-rollback", "drop one of them");
  settings.rollback.enabled = flags.rollback || (settings.rollback.enabled && !flags.no_rollback);
  for (const std::string& path : flags.quiet) settings.filesystem.quiet.push_back(without_variables(host.locate(path)));
  apply_file_flags(flags, settings.filesystem);
  NetworkFlags network = flags.network;
  if (!network.block_net && nono_blocks_network(host)) {
    network.block_net = true;
    network.block_name = "NONO_BLOCK_NET";
    settings.notices.emplace_back("NONO_BLOCK_NET turns the network off");
  }
  append(settings.notices, unread_nono_variables(host));
  apply_network_flags(network, settings);
  apply_saved_approvals(host, settings);
  for (const std::string& name : flags.env) {
    if (name.empty() || contains(name, "=")) {
      throw Error("usage", "--env takes a variable's name alone",
                  "set the variable in your shell, then give --env NAME");
    }
  }
  append(settings.environment.forward, flags.env);
  for (const std::string& glob : flags.git_push) settings.git.push.push_back({glob, Origin::flag("--git-push")});
  append(settings.waive, flags.waive);
  append(settings.broker.allowed_commands, flags.allow_commands);
  for (const std::string& name : flags.block_commands) {
    settings.broker.blocked_commands.insert(settings.broker.blocked_commands.begin(),
                                            {name, Origin::flag("--block-command")});
  }
  for (const std::string& pattern : flags.rollback_exclude) {
    (has_wildcard(pattern) ? settings.rollback.exclude_globs : settings.rollback.exclude_patterns).push_back(pattern);
  }
  return settings;
}

Settings settings_within_reach(const PolicyFlags& flags, HostEnv host, const Strings& argv) {
  const bool closed = !host.get("CORDON_SANDBOX").empty() && !open_path(host.config_dir(), O_RDONLY) && errno == EACCES;
  if (closed) host.variables["XDG_CONFIG_HOME"] = "/nonexistent";
  Settings settings = settings_from_flags(flags, host, argv);
  if (closed)
    settings.notices.emplace_back(
        "your config and profiles cannot be read inside this sandbox, and are not applied again");
  return settings;
}

}  // namespace cordon
