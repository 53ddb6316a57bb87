#pragma once

#include <functional>
#include <string>

// What the services of a run can tell the model, and hear from its agent.
namespace cordon {

struct Policy;
struct Session;

// It arrives after the current tool call or with the next prompt, and in `cordon why --recent`. Pass what a sandbox
// chose through shell_word. On any thread, confined ones too.
void tell_model(const Session& session, const std::string& text);

// Call it while the services start. The listener runs on an unconfined thread, and the agent waits for it. A sandbox
// can claim a prompt whenever it likes.
void on_prompt(const Session& session, std::function<void(const std::string& start_of_prompt)> listener);

// Whether the command is an agent that gets cordon's hooks.
bool has_agent_hooks(const Policy& policy);

}  // namespace cordon
