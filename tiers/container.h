#pragma once

#include <string>

#include "tiers/container_mounts.h"
#include "tiers/container_runtime.h"

// From a policy to the runtime's command line. Starts nothing.
namespace cordon {

inline constexpr std::string_view kDefaultImage = "node:22-bookworm-slim";

// Refuses values that the runtime would read as something else, and an image that could change. Throws Error.
void check_container_settings(const ContainerSettings& settings);

struct ContainerPlan {
  std::string image;
  std::string network;
  std::optional<std::string> user;
  std::optional<std::string> memory;
  std::optional<std::string> cpus;
  MountPlan mounts;
  Strings forwarded;  // names of variables
  Environment set;    // environment.set_vars; these too go by name, through the runtime's own environment
  Strings notices;
  std::vector<Guarantee> waived;  // those that the policy asks for and that this tier cannot give
};

// Throws Error for a rule that the tier cannot enforce, unless its guarantee is waived.
ContainerPlan plan_container(const Settings& settings, const Policy& run, const Policy& project, const HostEnv& host);

struct ContainerLaunch {
  std::string name;  // empty leaves it to the runtime
  uid_t uid = 0;
  gid_t gid = 0;
  bool terminal = false;
};

Strings container_argv(const Policy& run, const ContainerPlan& plan, const ContainerRuntime& runtime,
                       const ContainerLaunch& launch);

}  // namespace cordon
