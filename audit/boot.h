#pragma once

#include <string>

namespace cordon {

// Names the kernel's boot, and the attaching of the disk that holds `path`. While it stays the same, whatever was
// written there can be read back, synced or not.
std::string boot_of(const std::string& path);

// Brings a file, or the names in a directory, to the disk. False, with errno, if it cannot.
bool sync_path(const std::string& path);
// As replace_file, but a power cut too leaves the old content or the new. Throws Error.
void replace_file_durably(const std::string& path, std::string_view content);

}  // namespace cordon
