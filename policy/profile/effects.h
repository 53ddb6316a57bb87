#pragma once

#include <string>

#include "base/host_env.h"
#include "policy/profile/document.h"

// What the merged rules come to on this host, where that is not what they seem to say.
namespace cordon {

// Gives the globs and hidden paths among a nono file's grants the effect that they have in nono. Notes each other
// grant that gives nothing, and each secret that set_vars lets in.
void settle_effects(Node& rules, const HostEnv& host, const std::string& workspace, Strings& notices);

// The rules that change nothing, and are not worth a notice at each run.
Strings idle_rules(const Node& rules, const HostEnv& host);

}  // namespace cordon
