#pragma once

#include <optional>
#include <string>

#include "policy/profile/settings.h"

// What the managed policy and config.json ask of a run's record.
namespace cordon {

struct RecordChoice {
  bool kept = true;
  std::optional<std::string> key_file;
};

// Holds the user's choice to the ceiling, which the settings must have loaded, and returns the key file to sign with.
// Adds what a collector needs to the settings. Throws Error.
std::optional<std::string> settle_record(const RecordChoice& choice, const HostEnv& host, Settings& settings);

}  // namespace cordon
