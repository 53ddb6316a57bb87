#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include "base/host_env.h"
#include "policy/profile/settings.h"

// The profile that `cordon learn` writes. Each function throws Error.
namespace cordon {

struct Draft {
  std::string path;
  nlohmann::ordered_json profile;

  void save() const;
};

// By default beside the profiles and not among them, so that no run picks it up before a person has read it.
Draft start_draft(const Settings& settings, const HostEnv& host, const std::string& program,
                  const std::optional<std::string>& output, bool force);

// Those of the trial run, which sees every refusal and cannot change the draft.
Settings learning_settings(Settings settings, const std::string& draft);

}  // namespace cordon
