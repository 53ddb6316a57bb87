#pragma once

#include <string>

#include "policy/build/live_grants.h"
#include "policy/build/why.h"

namespace cordon {

// The narrowest flags that work for a refusal. The footer, `cordon why`, `cordon allow` and the model all get these.
struct Remedy {
  LiveGrants flags;
  std::string directory;  // has to be made first, if not empty

  explicit operator bool() const { return !flags.empty(); }
  std::string text() const { return (directory.empty() ? "" : "create it, then ") + flags_text(flags); }
};

// For a refusal of the command's own. Looks at the disk.
Remedy remedy_for(const Denial& denial, const Policy& policy, const HostEnv& host);

// Why `cordon allow` would not get this refused call through. Empty if it would.
std::string why_restart(const Denial& denial, const Remedy& remedy, const Policy& policy);

// With the remedy in place of the verdict's own fix.
AnswerText answer_with_remedy(const Question& question, const Answer& answer, const Policy& policy,
                              const HostEnv& host);

// A verdict's reason, for where its rule is named beside it.
std::string reason_after_rule(const std::string& rule, const std::string& reason);

}  // namespace cordon
