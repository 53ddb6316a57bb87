#include "tiers/container.h"

#include <algorithm>
#include <array>
#include <span>

#include <fmt/format.h>

#include "base/error.h"
#include "base/wildcard.h"

namespace cordon {
namespace {

// Setting one of these for the container would set it for the runtime's client too.
constexpr std::array kRuntimeVariables{"PATH",       "HOME",        "TMPDIR",   "LD_*",       "XDG_*",    "DOCKER_*",
                                       "CONTAINER*", "_CONTAINER*", "PODMAN_*", "REGISTRY_*", "STORAGE_*"};

constexpr std::array kDockerProxyVariables{"http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"};

// Letters and digits, and after the first also `others`.
bool is_word(std::string_view text, std::string_view others) {
  const auto alnum = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; };
  return !text.empty() && alnum(text[0]) &&
         std::ranges::all_of(text, [&](char c) { return alnum(c) || others.find(c) != std::string_view::npos; });
}

// Above zero, since to a runtime zero means no limit.
bool is_amount(const std::string& text, std::string_view units) {
  const std::string number = text.substr(0, text.find_first_not_of("0123456789."));
  return is_word(number, ".") && std::ranges::count(number, '.') <= 1 &&
         number.find_first_not_of("0.") != std::string::npos &&
         (number == text || std::ranges::count(split(units, ' '), to_lower(text.substr(number.size()))) > 0);
}

void require(bool holds, const std::string& key, const std::string& value, const std::string& remedy) {
  if (holds) return;
  throw Error("isolation-container-invalid", fmt::format("isolation.container.{} cannot be \"{}\"", key, value),
              remedy);
}

void check_image(const std::string& image) {
  require(is_word(image, "._-/:@"), "image", image, "write NAME:TAG or NAME@sha256:DIGEST");
  constexpr std::size_t kDigestLength = 64;
  const std::string name = image.substr(image.rfind('/') + 1);
  if (const std::size_t at = name.find('@'); at != std::string::npos) {
    const std::string digest = name.substr(at + 1);
    require(digest.starts_with("sha256:") && digest.size() == kDigestLength + 7, "image", image,
            "write NAME@sha256: and 64 hexadecimal digits");
    return;
  }
  const std::size_t colon = name.rfind(':');
  if (colon != std::string::npos && colon + 1 < name.size() && to_lower(name.substr(colon + 1)) != "latest") return;
  throw Error("isolation-image-unpinned", "the image " + image + " has no fixed tag, so it can change between runs",
              fmt::format("name a version, such as {}", kDefaultImage));
}

void refuse_sandbox_features(const Settings& settings) {
  const NetworkSettings& network = settings.network;
  const std::pair<bool, const char*> features[]{
      {!settings.broker.tools.empty(), "command_policies"},
      {!settings.broker.blocked_commands.empty(), "blocked commands"},
      {settings.rollback.enabled, "rollback"},
      {settings.approvals.capability_elevation, "capability elevation"},
      {settings.allow_gpu, "GPU access"},
      {settings.keep_processes, "keeping processes"},
      {!settings.filesystem.unix_sockets.empty(), "unix socket grants"},
      {!settings.environment.secrets.empty(), "env_credentials"},
      {!network.credentials.empty(), "credential injection"},
      {!network.open_ports.empty() || !network.listen_ports.empty(), "port grants"},
      {!includes(settings.workdir_access, Access::read), "an unreadable workspace"},
  };
  for (const auto& [used, feature] : features) {
    if (!used) continue;
    throw Error("isolation-rule-unsupported", fmt::format("the container tier cannot give {}", feature),
                "leave that out, or use --tier sandbox");
  }
}

void need_waiver(const Policy& run, Guarantee guarantee, const std::string& cause, ContainerPlan& plan) {
  if (!run.waivers.has(guarantee)) {
    throw Error("isolation-rule-unenforceable", cause,
                "use --tier sandbox, or accept the loss with --waive " + std::string(guarantee_name(guarantee)));
  }
  if (std::ranges::count(plan.waived, guarantee) == 0) plan.waived.push_back(guarantee);
}

void plan_network(const Settings& settings, const Policy& run, ContainerPlan& plan) {
  const NetworkSettings& network = settings.network;
  const bool connected = plan.network != "none";
  if (network.block == true) {
    if (!connected) return;
    throw Error("isolation-conflict",
                network.block_origin.text() + " blocks the network, but isolation.container.network is " + plan.network,
                "set it to none");
  }
  const bool filters = !network.allow_domains.empty() || !network.deny_domains.empty() ||
                       !network.network_profiles.empty() || !network.connect_ports.empty() || network.upstream.proxy;
  // Nobody asked for the hosts of a profile that the command's name picked, and without a network none is reached.
  const bool asked = !settings.profile_from_command || !network.allow_domains.empty();
  if (filters && (connected || asked)) {
    need_waiver(run, Guarantee::egress, "the container tier cannot filter by host: its network is " + plan.network,
                plan);
  }
  if (plan.network == "host")
    need_waiver(run, Guarantee::sockets, "the network \"host\" opens the host's services", plan);
  if (!connected && (filters || network.block == false)) {
    plan.notices.emplace_back("the container has no network: isolation.container.network is none");
  }
}

void plan_files(const Settings& settings, const Policy& run, ContainerPlan& plan) {
  for (const Restriction& rule : plan.mounts.unenforced) {
    if (rule.lifting == Lifting::by_bypass) continue;  // built in: a stated limit of the tier
    need_waiver(run, rule.hides ? Guarantee::hide : Guarantee::protect,
                fmt::format("a mount cannot keep the rule for {} ({}): it is a glob, a symlink or missing",
                            rule.pattern.text(), rule.origin.text()),
                plan);
  }
  Strings unmounted;
  for (const GrantSetting& grant : settings.filesystem.grants) {
    if (!grant.from_flag && grant.origin.kind != Origin::Kind::group) unmounted.push_back(grant.path);
  }
  if (!unmounted.empty()) plan.notices.push_back("not in the container, unless mounted: " + join(unmounted, ", "));
}

void plan_environment(const EnvironmentRules& settings, const Policy& run, const HostEnv& host, ContainerPlan& plan) {
  for (const auto& [name, value] : run.environment) {
    const bool set = settings.set.contains(name);
    if (!set && !(host.variables.contains(name) && matches_any(settings.forward, name))) continue;
    if (!is_word("A" + name, "_") || (set && matches_any(kRuntimeVariables, name))) {
      throw Error("isolation-rule-unsupported", "the container tier cannot set the variable " + name,
                  "set it in the image, or start the command with env");
    }
    plan.forwarded.push_back(name);
    if (set) plan.set[name] = value;
  }
}

std::string mount_option(const Mount& mount, bool podman) {
  if (mount.source.empty()) {
    // podman would fill it with what it covers.
    return fmt::format("type=tmpfs,target={},{}{}", mount.target,
                       mount.kind == MountKind::empty ? "ro" : "tmpfs-mode=1777", podman ? ",notmpcopyup" : "");
  }
  return fmt::format("type=bind,source={},target={}{}", mount.source, mount.target,
                     mount.kind == MountKind::writable ? "" : ",readonly");
}

}  // namespace

void check_container_settings(const ContainerSettings& settings) {
  if (settings.image) check_image(*settings.image);
  if (const auto& name = settings.network) require(is_word(*name, "._-"), "network", *name, "write a network's name");
  if (const auto& user = settings.user) require(is_word(*user, "._-:"), "user", *user, "write UID or UID:GID");
  if (const auto& size = settings.memory) {
    require(is_amount(*size, "b k m g kb mb gb kib mib gib"), "memory", *size, "write a size, such as 512m or 2g");
  }
  if (const auto& cpus = settings.cpus) require(is_amount(*cpus, ""), "cpus", *cpus, "write a number, such as 1.5");
}

ContainerPlan plan_container(const Settings& settings, const Policy& run, const Policy& project, const HostEnv& host) {
  check_container_settings(settings.container);
  refuse_sandbox_features(settings);
  ContainerPlan plan{.image = settings.container.image.value_or(std::string(kDefaultImage)),
                     .network = settings.container.network.value_or("none"),
                     .user = settings.container.user,
                     .memory = settings.container.memory,
                     .cpus = settings.container.cpus,
                     .mounts = plan_mounts(settings, run, project, host)};
  plan_network(settings, run, plan);
  plan_files(settings, run, plan);
  plan_environment(settings.environment, run, host, plan);
  return plan;
}

Strings container_argv(const Policy& run, const ContainerPlan& plan, const ContainerRuntime& runtime,
                       const ContainerLaunch& launch) {
  const bool podman = runtime.name == "podman";
  Strings argv{runtime.path, "run", "--rm", "--interactive"};
  const auto add = [&](const Strings& words) { argv.insert(argv.end(), words.begin(), words.end()); };
  // Detaching would end the record while the container lives. docker has no way to say "never", so it gets keys that
  // nobody types; the first is held back until the next shows that it starts no such sequence.
  if (launch.terminal)
    add({"--tty", podman ? "--detach-keys=" : "--detach-keys=ctrl-^,ctrl-],ctrl-^,ctrl-_,ctrl-^,ctrl-@,ctrl-],ctrl-_"});
  if (runtime.has_init) add({"--init"});
  if (!launch.name.empty()) add({"--name", launch.name});
  add({"--network", plan.network, "--cap-drop", "ALL", "--security-opt", "no-new-privileges", "--read-only"});
  add({"--tmpfs", "/tmp:rw,exec,nosuid,nodev,mode=1777", "--log-driver", "none"});
  // Each would pass proxies on unasked, with their passwords: podman from the environment, docker from its config.json.
  if (podman) add({"--http-proxy=false"});
  for (const char* name : podman ? std::span<const char* const>() : std::span(kDockerProxyVariables)) {
    for (const std::string& spelling : {std::string(name), to_upper(name)}) {
      if (std::ranges::count(plan.forwarded, spelling) == 0) add({"--env=" + spelling + "="});
    }
  }
  if (runtime.can_keep_id) add({"--userns", "keep-id"});
  add({"--user", plan.user.value_or(
                     runtime.rootless && !runtime.can_keep_id ? "0:0" : fmt::format("{}:{}", launch.uid, launch.gid))});
  // The second is memory and swap together, and would otherwise be twice the first.
  if (plan.memory) add({"--memory", *plan.memory, "--memory-swap", *plan.memory});
  if (plan.cpus) add({"--cpus", *plan.cpus});
  for (const Mount& mount : plan.mounts.mounts) add({"--mount", mount_option(mount, podman)});
  add({"--workdir", run.cwd, "--env=HOME=/tmp"});
  for (const std::string& name : plan.forwarded) add({"-e", name});
  // Or the image's own entry point would run, in place of the command that the record names.
  add({"--entrypoint=", plan.image});
  add(run.argv);
  return argv;
}

}  // namespace cordon
