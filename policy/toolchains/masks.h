#pragma once

#include <optional>
#include <string>

#include "policy/formats/fields.h"
#include "policy/profile/settings.h"
#include "policy/rules/policy.h"
#include "policy/toolchains/plan.h"

namespace cordon {

// By the name of the file, or of a symlink that led to it.
std::optional<Format> masked_format(const std::string& path, const Strings& links);

// The file without its secrets. Throws Error if it is not in that format.
std::string masked_copy(Format format, std::string_view bytes, const std::string& path, const ToolchainPlan& plan);

// Gives routes their keys from masked files, and those files the routes' phantoms. Throws Error.
void tie_masks_to_routes(Policy& policy, const Settings& settings, const HostEnv& host, ToolchainPlan& plan);

// A name without a slash or a wildcard is one file, although .gitignore would take it for all of that name.
void note_namesakes(Policy& policy, const Settings& settings, const HostEnv& host);

}  // namespace cordon
