#pragma once

#include "policy/build/why.h"
#include "tiers/container.h"

namespace cordon {

// `cordon why` for the container tier, where the mounts and the runtime's network decide, and no grant does.
Answer answer_for_container(const ContainerPlan& plan, const Question& question);

}  // namespace cordon
