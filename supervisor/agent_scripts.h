#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cordon {

// What an agent gave to `sh -c`.
struct AgentScript {
  enum class Kind : std::uint8_t {
    command,
    housekeeping,  // the agent runs it for itself
    prelude,       // it ends by executing another shell, with the command
  };

  std::string text;  // without the agent's boilerplate, where that is known
  Kind kind = Kind::command;
};

// `agent` is the name of the run's command.
AgentScript read_agent_script(std::string_view agent, std::string_view script);

}  // namespace cordon
