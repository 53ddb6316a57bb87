#pragma once

#include <string>

#include "tests/support/world.h"

namespace cordon::test {

// Runs each Python statement in turn in one sandbox, after `setup`, and checks that each ends in `expected`.
void check_attempts(const World& world, const Strings& flags, const Strings& statements, const std::string& expected,
                    const std::string& setup = "");
// The same with no sandbox.
void check_bare_attempts(const World& world, const Strings& statements, const std::string& expected,
                         const std::string& setup = "");

// Names, kinds, modes, owners, change times and content of a tree. Any change to it changes this.
std::string snapshot(const std::string& path);

// The Landlock ABI that cordon uses in this world.
int landlock_abi(const World& world);

// A Python program outside the sandbox that prints one line when it is ready.
struct Helper {
  std::unique_ptr<Process> process;
  std::string first_line;
};
Helper start_python(const World& world, const std::string& code);

}  // namespace cordon::test
