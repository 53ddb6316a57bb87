#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// The Agent Client Protocol: JSON-RPC, one message a line, between an editor and an agent. Over it an agent can ask
// the editor to read, write and run things on the host.
namespace cordon {

inline constexpr std::size_t kLongestAcpMessage = std::size_t{32} << 20;

// One of the editor's lines, without its offers of files and terminals. The agent then uses its own tools.
std::string acp_for_agent(std::string_view line);

struct AcpVerdict {
  std::string for_editor;  // written afresh from what was parsed; empty if the message is held back
  std::string for_agent;   // the error that answers a refused request
  std::string refused;     // its method
};

// For one of the agent's lines.
AcpVerdict acp_for_editor(std::string_view line);

}  // namespace cordon
