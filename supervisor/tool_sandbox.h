#pragma once

#include <memory>

#include "broker/broker.h"
#include "proxy/proxy.h"
#include "supervisor/sandbox.h"

namespace cordon {

// Starts a brokered tool. `session` is the state that the session's own command started from. `proxy` may be null.
std::unique_ptr<RunningTool> launch_tool(const ToolLaunch& launch, const Plan& plan, SandboxServices services,
                                         Proxy* proxy, const ProcessState& session);

}  // namespace cordon
