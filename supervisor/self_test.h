#pragma once

#include <string>
#include <vector>

#include "base/host_env.h"
#include "policy/rules/guarantees.h"

// Tests each guarantee by attempting what it forbids, on files and sockets made for the purpose.
namespace cordon {

struct GuaranteeTest {
  const GuaranteeInfo* info = nullptr;
  bool holds = false;
  std::string detail;
  std::string remedy;
};

// Runs `cordon doctor --attempt NAME TARGET` twice for each: bare, where it must succeed, and in a sandbox.
std::vector<GuaranteeTest> test_guarantees(const HostEnv& host);

// The errno of the attempt against one guarantee, or 0 if it succeeded.
int attempt_breach(const std::string& guarantee, const std::string& target);

// The errno of writing a small record where runs keep theirs, or 0.
int test_state_directory(const HostEnv& host);

}  // namespace cordon
