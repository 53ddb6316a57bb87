#pragma once

#include <string>

namespace cordon {

struct Verdict {
  bool allowed = false;
  std::string rule;    // a stable kebab-case name: "granted", "not-granted", "hidden"
  std::string reason;  // a short phrase for people
  std::string origin;  // where the rule came from; may be empty
  std::string fix;     // the narrowest flag that would allow it; empty if none should be suggested
  bool approvable = false;
};

// Something that a sandbox tried and was refused.
struct Denial {
  std::string operation;  // "read", "mkdir", "connect"
  std::string target;     // a path, or host:port
  Verdict verdict;
};

}  // namespace cordon
