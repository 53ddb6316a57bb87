#pragma once

#include <string>

namespace cordon {

// The SHA-256 (hex) of an open executable, cached under `state_dir` by inode and change time. Empty if unreadable.
std::string executable_digest(const std::string& state_dir, int fd);

}  // namespace cordon
