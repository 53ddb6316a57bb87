#pragma once

#include "base/host_env.h"
#include "supervisor/sessions/control_options.h"

namespace cordon {

// What a run says on its terminal about a request. `host` must outlive the result.
PromptWords prompt_words(const HostEnv& host);

}  // namespace cordon
