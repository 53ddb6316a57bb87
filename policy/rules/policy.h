#pragma once

#include <optional>
#include <string>

#include "base/host_env.h"
#include "base/subprocess.h"
#include "policy/build/git_layout.h"
#include "policy/profile/settings.h"
#include "policy/rules/files.h"
#include "policy/rules/modes.h"
#include "policy/rules/network.h"
#include "policy/rules/tiers.h"

namespace cordon {

// Everything that one sandbox may do. It is built once and never changes.
struct Policy {
  std::string name = "session";  // or the brokered tool's
  Settings settings;             // what it was built from
  Strings notices;

  Tier tier = Tier::sandbox;
  Mode mode = Mode::workspace_write;
  std::string mode_origin = "default";
  Watch watch = Watch::writes;

  std::string workspace;
  std::optional<GitLayout> repository;
  // These three are named here and made when the run starts. The first two may be empty.
  std::string tmpdir;
  std::string cache_dir;
  std::string run_dir;  // holds public_dir() and the tools' temp directories; made only if needed

  Strings shims;  // the names in shim_dir(), which is first on PATH if there are any

  FilePolicy files;
  NetworkPolicy network;

  Strings argv;            // empty for a policy that is only looked at
  std::string executable;  // as found on PATH
  std::string cwd;
  Environment environment;
  Strings withheld_variables;

  // False for danger_full_access and the tiers that do not isolate rights.
  bool confined() const;
  // Every sandbox of the run reads it, and none writes it: shims and certificates.
  std::string public_dir() const { return run_dir + "/public"; }
  std::string shim_dir() const { return public_dir() + "/bin"; }
  bool may_write(const std::string& path) const;
};

// `argv` may be empty. Looks at the disk but changes nothing. Throws Error.
Policy build_policy(Settings settings, const HostEnv& host, const Strings& argv);

// --workdir, else the current directory; canonical. Throws Error.
std::string resolve_workspace(const Settings& settings, const HostEnv& host);

// Where the caches of all workspaces are, and the one for this workspace.
std::string workspace_caches_dir(const HostEnv& host);
std::string workspace_cache_dir(const HostEnv& host, const std::string& workspace);

}  // namespace cordon
