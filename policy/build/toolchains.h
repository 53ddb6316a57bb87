#pragma once

#include <optional>
#include <string>

#include "base/host_env.h"
#include "base/subprocess.h"

// Works out what must be readable for installed programs to run. The parts of an installation are named one by one,
// because credentials are often kept beside them. Nothing reached through a `writable` place is trusted.
namespace cordon {

// As execvp would find it. Throws Error with status 126 or 127.
std::string find_command(const std::string& name, const std::string& search_path, const std::string& cwd);

Strings path_toolchains(const HostEnv& host, const Writable& writable);

// The program's installation, and its interpreter's.
Strings program_installation(const std::string& program, const HostEnv& host, const Writable& writable);

// The program on a script's #! line, and for `env NAME` also NAME's path. Empty for anything else.
Strings script_interpreters(const std::string& script, const std::string& search_path);

// The dynamic loader that a 64-bit ELF program names.
std::optional<std::string> elf_interpreter(const std::string& program);

}  // namespace cordon
