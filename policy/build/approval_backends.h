#pragma once

#include "policy/rules/approval.h"

namespace cordon {

// The backend that needs no definition: a person, at the prompt or through `cordon approve`.
inline constexpr const char* kPersonBackend = "terminal";

std::string backend_name(const ApprovalRules& settings, const ApprovalRoute& route);
// The terminal if the name has no definition.
const ApprovalBackend& find_backend(const ApprovalRules& settings, const std::string& name);

// Whether a request on one of the routes can come to a person. Throws Error for a backend that cannot work.
bool check_backends(const ApprovalRules& settings);

}  // namespace cordon
