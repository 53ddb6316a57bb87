#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/host_env.h"
#include "policy/rules/network.h"

namespace cordon {

struct RunRights;

// The proxy with no sandbox, for a container or a VM.
struct StandaloneProxy {
  IpAddress listen;
  Host advertised;
  std::optional<std::string> ca_dir;
  std::optional<std::string> env_file;  // holds the clients' variables for as long as it serves
  bool audit = true;
  std::optional<std::string> key_file;
  std::shared_ptr<const RunRights> rights;
  std::function<void(const NetworkPolicy&, const Environment& variables, const HostPort& address)> on_start;
  std::function<void(const std::string& client, const Denial&)> on_denial;  // may be empty
  std::function<void(const std::string&)> on_warning;
  std::function<void(const Error&)> on_error;

  // Until a signal ends it. Call it while there is one thread. Returns the exit status; throws Error.
  int serve(const NetworkPolicy& policy, const HostEnv& host) const;
};

}  // namespace cordon
