#pragma once

#include <optional>
#include <string>

#include "base/subprocess.h"

namespace cordon {

struct ContainerRuntime {
  std::string name;  // "podman" or "docker"
  std::string path;
  Environment environment;
  bool rootless = false;
  bool can_keep_id = false;  // rootless podman with subordinate ids; else the user is root in the container
  bool has_init = false;     // it can put a process in front of the command that passes signals on
  // Without the cgroup controller, a runtime warns and runs with no limit.
  bool ignores_memory = false;
  bool ignores_cpus = false;
};

struct RuntimeProbe {
  std::optional<ContainerRuntime> runtime;
  // Without a runtime: "runtime-not-installed", "runtime-not-trusted" or "runtime-not-usable".
  std::string reason;
  std::string detail;
  std::string remedy;
};

// Asks podman, then docker, for its state; with `wanted`, only that one.
RuntimeProbe probe_runtime(const HostEnv& host, const std::optional<std::string>& wanted, const Writable& writable);

// Runs the runtime's client on cordon's own streams until the container `name` has ended. Returns the exit status.
int run_container(const Strings& argv, const Environment& environment, const std::string& name);

}  // namespace cordon
