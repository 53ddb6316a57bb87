#pragma once

#include <string>
#include <vector>

#include "supervisor/run_log.h"
#include "supervisor/sessions/allow_protocol.h"

// What the model reads. Nothing that a sandbox chose can end a line, a quotation or a tag here.
namespace cordon {

// `run` names the run in a command.
RefusalText describe_refusal(const CountedDenial& entry, const Policy& policy, const HostEnv& host,
                             const std::string& run);

// With `has_hooks`, refusals come by themselves; without, the model has to ask.
std::string briefing_text(const Policy& policy, bool has_hooks);

// `more` refusals were left out. Empty if there is nothing to say.
std::string news_text(const std::vector<RefusalText>& refusals, std::uint64_t more, const Strings& notes,
                      const std::string& run);

}  // namespace cordon
