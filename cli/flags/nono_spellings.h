#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/host_env.h"

// The words of nono's command line that cordon spells differently, or lacks.
namespace cordon {

// cordon's name for an option or a command. Any other word comes back as it is.
std::string own_spelling(std::string_view word);

// What to do in place of an option or a command that only nono has.
std::optional<std::string> stand_in_for(std::string_view word);

// Takes "a,b" as two values. A value with a slash is a URL or a path, and stays whole.
Strings split_lists(const Strings& values);

// NONO_BLOCK_NET. It is the only one of nono's variables that is read, since it can only take away.
bool nono_blocks_network(const HostEnv& host);
// A notice for each of the others that is set, and that would have confined nono's run.
Strings unread_nono_variables(const HostEnv& host);

}  // namespace cordon
