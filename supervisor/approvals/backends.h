#pragma once

#include "policy/profile/settings.h"

namespace cordon {

// The backend that needs no definition: a person, at the prompt or through `cordon approve`.
inline constexpr const char* kPersonBackend = "terminal";

// How capability elevation and each rule that says `approve` want to be asked. Empty if nothing asks.
std::vector<ApprovalRoute> approval_routes(const Settings& settings);

std::string backend_name(const ApprovalSettings& settings, const ApprovalRoute& route);
// Of type "terminal" if the name has no definition.
const ApprovalBackendSetting& find_backend(const ApprovalSettings& settings, const std::string& name);

// Whether a request on one of these routes can come to a person. Throws Error for a backend that cannot work.
bool check_backends(const ApprovalSettings& settings, const std::vector<ApprovalRoute>& routes);

}  // namespace cordon
