#pragma once

#include <optional>

#include "supervisor/traps/files/open.h"

// Opens that are answered with a copy of the file, which a service makes. Each is empty if no service does.
namespace cordon {

// Where the rules that hide the file allow a copy. The file need not exist.
std::optional<Reply> open_copy_of_hidden(TrapContext& context, Call& call, const OpenRequest& request,
                                         const Resolved& target);

// For an allowed read of a file that `services.adjusts`. The caller can get the original, so this hides nothing.
std::optional<Reply> open_adjusted_copy(TrapContext& context, Call& call, const OpenRequest& request,
                                        const Resolved& target);

// An atomic save among served files: the copy that was written as `source` is written to the copy of `target`.
std::optional<Reply> rename_copy(TrapContext& context, const Call& call, const Resolved& source,
                                 const Resolved& target);

}  // namespace cordon
