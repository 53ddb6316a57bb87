#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "policy/rules/policy.h"
#include "policy/rules/verdict.h"

namespace cordon {

// What a profile would have to add so that a run's refusals do not recur. Paths are as a profile writes them.
struct Proposal {
  Strings read;
  Strings read_file;
  Strings allow;
  Strings allow_file;
  Strings create;
  Strings credentials;  // services whose key was withheld
  Strings variables;    // other withheld ones that bear the command's name
  std::set<std::string> hosts;
  std::set<std::uint16_t> open_ports;
  std::vector<Denial> left_out;  // with the reason in each verdict

  std::size_t size() const;
};

// Never a hidden or protected path, a directory that holds one, a device or a socket. Looks at the disk.
Proposal propose_rules(const std::vector<Denial>& denials, bool command_failed, const Policy& policy,
                       const HostEnv& host);

}  // namespace cordon
