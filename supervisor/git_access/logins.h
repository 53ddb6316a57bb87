#pragma once

#include <string>

#include "supervisor/git_access/git_host.h"

// git's credential helpers.
namespace cordon {

// USER:PASSWORD, from the user's helpers. Throws Error.
std::string fill_login(const GitHost& host, const Url& remote);

// Config that keeps git from storing a phantom key, which would fail noisily.
std::string without_login_stores(const GitAccess& access, const Policy& policy);

// Config for a last helper, which says why no login was found.
std::string login_hint(const GitAccess& access, const HostEnv& host);

}  // namespace cordon
