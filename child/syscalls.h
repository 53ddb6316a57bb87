#pragma once

#include <linux/seccomp.h>

#include <cstdint>
#include <vector>

#include "child/plan.h"

// The rows of child/syscalls.def, as they apply under one plan.
namespace cordon {

struct ArgumentTest {
  enum class Kind : std::uint8_t { masked_equal, unequal, above };

  unsigned index;
  Kind kind;
  std::uint64_t value;
  std::uint64_t mask = ~std::uint64_t{0};
};

// It holds if every test of some alternative does.
struct Arguments {
  std::vector<std::vector<ArgumentTest>> alternatives;

  static Arguments any() { return {decltype(alternatives)(1)}; }
  bool match(const seccomp_data& call) const;
};

// Whether the kernel may be left to make a trapped call (CONTINUE). It then reads pointer arguments again, and another
// thread may have changed them since they were checked.
using MayContinue = bool (*)(const Plan&, const seccomp_data&);

struct SyscallRule {
  int number;
  std::uint32_t action;  // a SECCOMP_RET_ value
  Arguments arguments;
  MayContinue may_continue = nullptr;
  std::size_t handler = 0;  // counts the table's TRAP rows

  bool traps() const { return action == SECCOMP_RET_USER_NOTIF; }
};

// A call that matches none is allowed.
std::vector<SyscallRule> syscall_rules(const TrapPlan& plan);

}  // namespace cordon
