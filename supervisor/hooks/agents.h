#pragma once

#include <string>
#include <string_view>

#include "base/host_env.h"
#include "policy/rules/policy.h"
#include "supervisor/hooks/protocol.h"

// How each agent is made to call `cordon hook`, for one run and without a change to the user's own settings.
namespace cordon {

// One launch, as a row may change it.
struct Wiring {
  const Policy& policy;
  Strings& argv;
  Environment& environment;
  std::string instructions;  // for an agent that has no hooks

  // cordon's own path.
  static std::string program();
  // A hook, as a line for a shell. It prints plain text, or with `reply` the JSON that answers an event of that name.
  static std::string command(Occasion occasion, std::string_view reply = "");
  // Into a directory that the sandbox reads and cannot change. Returns the path.
  std::string write(const std::string& name, std::string_view content) const;
};

struct AgentHooks {
  std::string_view command;
  void (*wire)(Wiring&);  // throws Error, and has then changed nothing
};

// Null if the command is no such agent, or gets no hooks.
const AgentHooks* find_agent_hooks(const Policy& policy);

}  // namespace cordon
