#include "tiers/container_mounts.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/profile/profile.h"

namespace cordon {
namespace {

constexpr std::array kKernelSurfaces{"/proc", "/sys", "/dev"};
constexpr std::array kRuntimeSurfaces{
    "/run/docker.sock", "/var/run/docker.sock", "/run/docker", "/run/podman",  "/run/containerd",
    "/run/crio",        "/run/buildkit",        "/run/dbus",   "/run/systemd", "/run/user",
    "/var/lib/docker",  "/var/lib/containers"};
constexpr std::array kSocketNames{"docker.sock", "podman.sock", "containerd.sock", "crio.sock"};
// The parts of a shared git directory that work in a linked worktree changes.
constexpr std::array kGitData{"objects", "refs", "logs", "reftable", "lfs", "rr-cache"};

Error refused(const std::string& code, const std::string& cause, const std::string& remedy) {
  return {"isolation-mount-" + code, cause, remedy};
}

bool overlap(std::string_view a, std::string_view b) {
  return is_within(a, b) || is_within(b, a);
}

Strings control_surfaces(const HostEnv& host) {
  Strings paths(kKernelSurfaces.begin(), kKernelSurfaces.end());
  paths.insert(paths.end(), kRuntimeSurfaces.begin(), kRuntimeSurfaces.end());
  paths.insert(paths.end(), {host.xdg("XDG_RUNTIME_DIR"), host.xdg("XDG_DATA_HOME") + "/containers",
                             host.home + "/.docker/desktop", host.home + "/.docker/run", host.state_dir()});
  for (const char* variable : {"DOCKER_HOST", "CONTAINER_HOST"}) {
    constexpr std::string_view kScheme = "unix://";
    if (const std::string url = host.get(variable); url.starts_with(kScheme)) {
      paths.push_back(join_path("/", url.substr(kScheme.size())));
    }
  }
  return paths;
}

// A socket can be connected to through a read-only mount.
void refuse_control_surface(const std::string& source, const HostEnv& host) {
  const auto refuse = [&](const std::string& surface) {
    throw refused("control-surface",
                  source + (is_within(source, surface) ? " is" : " holds " + surface + ", which is") +
                      " a way to control the host, even read-only",
                  "mount a narrower directory");
  };
  for (const std::string& surface : control_surfaces(host)) {
    if (overlap(source, surface) || overlap(source, canonical_path(surface))) refuse(surface);
  }
  for (const char* name : kSocketNames) {
    if (base_name(source) == name || exists(join_path(source, name))) {
      refuse(base_name(source) == name ? source : join_path(source, name));
    }
  }
  if (const auto status = status_of(source); status && !S_ISDIR(status->st_mode) && !S_ISREG(status->st_mode)) {
    refuse(source);
  }
}

void refuse_injection(const std::string& path) {
  if (path.find_first_of(",:\"") == std::string::npos && printable(path) == path && trim(path) == path) return;
  throw refused("injection", shell_word(path) + " holds a character that the runtime would read as a mount option",
                "use a path without commas, colons, double quotes or control characters");
}

std::vector<Restriction> all_rules(const Policy& policy) {
  std::vector<Restriction> rules = policy.files.restrictions;
  rules.insert(rules.end(), policy.files.inactive.begin(), policy.files.inactive.end());
  return rules;
}

void check_writable(const std::string& source, const Policy& project) {
  if (!is_within(source, project.workspace)) {
    throw refused("outside-project", "the writable mount " + source + " is outside the project, " + project.workspace,
                  "make it read-only, or move it into the project");
  }
  if (!project.may_write(project.workspace)) {
    throw refused("read-only", "the mount " + source + " is writable, but the project is read-only",
                  "make it read-only");
  }
}

std::string check_target(const std::string& target) {
  refuse_injection(target);
  std::string normal = target.starts_with('/') ? lexical_path(target) : "/";
  if (std::ranges::any_of(kKernelSurfaces, [&](const char* surface) { return overlap(normal, surface); })) {
    throw refused("target", "nothing can be mounted at " + target,
                  "give an absolute path other than /, outside /proc, /sys and /dev");
  }
  return normal;
}

class Planner {
 public:
  Planner(const Policy& run, const Policy& project, const HostEnv& host) : run_(run), project_(project), host_(host) {}

  MountPlan plan(const Settings& settings) {
    add_project();
    for (const MountSetting& setting : settings.container.mounts) add_extra(setting);
    for (const GrantSetting& grant : settings.filesystem.grants) {
      if (!grant.from_flag) continue;
      const std::string path = canonical_path(join_path(host_.cwd, grant.path));
      if (!is_within(path, run_.workspace)) add_extra({path, "", includes(grant.access, Access::write)});
    }
    std::vector<Restriction> rules = all_rules(run_);
    if (&run_ != &project_) std::ranges::copy(all_rules(project_), std::back_inserter(rules));
    // Outer rules first, so that a rule beneath one finds its work done.
    std::ranges::stable_sort(rules, {}, [](const Restriction& rule) { return rule.pattern.root(); });
    const std::map<std::string, Mount> bases = mounts_;
    for (const Restriction& rule : rules) {
      for (const auto& [target, base] : bases) apply(rule, base);
    }
    for (const auto& [target, mount] : mounts_) {
      refuse_injection(mount.source);
      refuse_injection(target);
      plan_.mounts.push_back(mount);
    }
    return std::move(plan_);
  }

 private:
  void add(const std::string& path, bool writable) {
    mounts_[path] = {path, path, writable ? MountKind::writable : MountKind::read_only};
  }

  void add_project() {
    const bool writable = run_.may_write(run_.workspace);
    refuse_control_surface(run_.workspace, host_);
    const std::optional<GitLayout>& git = run_.repository;
    if (git && git->confirmed && !is_within(host_.home, git->toplevel)) {
      refuse_control_surface(git->toplevel, host_);
      add(git->toplevel, false);
      add(git->git_dir, writable);
      if (git->git_dir != git->common_dir) add_shared_git_dir(git->common_dir, writable);
    }
    add(run_.workspace, writable);
  }

  // Only the listed parts are the host's. A file that the container adds beside them, such as a `commondir` that
  // would redirect the host's git, lands in memory.
  void add_shared_git_dir(const std::string& directory, bool writable) {
    mounts_[directory] = {"", directory, MountKind::empty_writable};
    for (const std::string& name : list_directory(directory)) {
      const std::string path = join_path(directory, name);
      const bool is_data = std::ranges::count(kGitData, name) > 0;
      const bool is_shared = name == "config" || name == "hooks" || name == "info" || name == "packed-refs" ||
                             name == "shallow" || name == "HEAD";
      if ((is_data || is_shared) && !read_link(path)) add(path, writable && is_data);
    }
  }

  // What the run's worktree has a copy of is taken from there, so that the project's own checkout stays out of reach.
  Mount moved_into_worktree(const Mount& mount) const {
    if (run_.workspace == project_.workspace || !is_within(mount.source, project_.workspace)) return mount;
    const std::string copy = run_.workspace + mount.source.substr(project_.workspace.size());
    if (!exists(copy)) return mount;
    Mount moved = check_mount({copy, "", mount.kind == MountKind::writable}, run_, host_);
    moved.target = mount.target;
    return moved;
  }

  void add_extra(const MountSetting& setting) {
    const Mount mount = moved_into_worktree(check_mount(setting, project_, host_));
    const auto [known, added] = mounts_.emplace(mount.target, mount);
    if (added || (known->second.source == mount.source && known->second.kind == mount.kind)) return;
    throw refused("target", "two mounts have the target " + mount.target, "give " + mount.source + " another target");
  }

  // The innermost mount that holds `target`.
  const Mount& holder(std::string target) const {
    while (!mounts_.contains(target)) target = parent_path(target);
    return mounts_.at(target);
  }

  void apply(const Restriction& rule, const Mount& base) {
    const std::string& path = rule.pattern.root();
    if (base.source.empty() || (!rule.hides && base.kind != MountKind::writable)) return;
    if (rule.pattern.is_glob()) {
      if (rule.reach(base.source) != Reach::none) plan_.unenforced.push_back(rule);
      return;
    }
    if (!is_within(path, base.source)) return;
    const std::string target = base.target + path.substr(base.source.size());
    const Mount inner = holder(target);
    const bool shows_path = inner.source + target.substr(inner.target.size()) == path;
    if (!shows_path || (!rule.hides && inner.kind != MountKind::writable)) return;
    const auto status = link_status_of(path);
    if (!status || S_ISLNK(status->st_mode)) {
      plan_.unenforced.push_back(rule);
      return;
    }
    if (!rule.hides) {
      mounts_[target] = {path, target, MountKind::read_only};
    } else {
      mounts_[target] = S_ISDIR(status->st_mode) ? Mount{"", target, MountKind::empty} : Mount{"/dev/null", target};
    }
    // A mount point cannot be renamed, but a plain directory above one can.
    if (inner.kind != MountKind::writable) return;
    for (std::string above(parent_path(target)); above.size() > inner.target.size(); above = parent_path(above)) {
      mounts_[above] = {inner.source + above.substr(inner.target.size()), above, MountKind::writable};
    }
  }

  const Policy& run_;
  const Policy& project_;
  const HostEnv& host_;
  std::map<std::string, Mount> mounts_;  // by target
  MountPlan plan_;
};

}  // namespace

Mount check_mount(const MountSetting& setting, const Policy& project, const HostEnv& host) {
  const auto expand = [&](const std::string& text) {
    const auto expanded = expand_variables(text, host, project.workspace, "");
    if (!expanded) throw refused("not-found", "the mount " + text + " names an unset variable", "set it");
    return *expanded;
  };
  const std::string named = join_path(project.workspace, expand(setting.source));
  const CanonicalPath traced = trace_path(named);
  const std::string& source = traced.path;
  refuse_injection(named);
  refuse_injection(source);
  refuse_control_surface(source, host);
  if (setting.writable) check_writable(source, project);
  const auto planted = [&](const std::string& link) { return is_within(link, project.workspace); };
  if (!is_within(source, project.workspace) && std::ranges::any_of(traced.links, planted)) {
    throw refused("outside-project", named + " leaves the project by a symlink, which a run could have made",
                  "if you mean " + source + ", name that");
  }
  const std::vector<Restriction> rules = all_rules(project);
  if (const Restriction* rule = find_restriction(rules, source, Reach::covered, !setting.writable)) {
    throw refused("restricted",
                  "the mount " + source + " is " + (rule->hides ? "hidden" : "protected") + ": " + rule->origin.text(),
                  "mount something else");
  }
  if (traced.loops || !exists(source))
    throw refused("not-found", "the mount " + source + " does not exist", "create it");
  return {source, check_target(setting.target.empty() ? named : expand(setting.target)),
          setting.writable ? MountKind::writable : MountKind::read_only};
}

MountPlan plan_mounts(const Settings& settings, const Policy& run, const Policy& project, const HostEnv& host) {
  return Planner(run, project, host).plan(settings);
}

}  // namespace cordon
