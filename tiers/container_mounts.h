#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "policy/profile/settings.h"

// What a container sees of the host. Looks at the disk, and changes nothing.
namespace cordon {

enum class MountKind : std::uint8_t { read_only, writable, empty, empty_writable };

struct Mount {
  std::string source;  // canonical; none for the empty kinds
  std::string target;
  MountKind kind = MountKind::read_only;
};

struct MountPlan {
  std::vector<Mount> mounts;  // outer ones first
  // Rules inside those mounts that no mount can keep: globs, symlinks and paths that do not exist yet.
  std::vector<Restriction> unenforced;
};

// One extra mount, with its symlinks resolved. `project` is where a writable one must lie. Throws Error.
Mount check_mount(const MountSetting& setting, const Policy& project, const HostEnv& host);

// `run` is `project` moved into the run's worktree, or the same policy. Throws Error.
MountPlan plan_mounts(const Settings& settings, const Policy& run, const Policy& project, const HostEnv& host);

}  // namespace cordon
