#pragma once

#include <optional>
#include <string>

#include "base/fd.h"

// What a record needs of the disk: to know what has reached it, and to tell a failed read from damage.
namespace cordon {

class Error;

// Empty if no regular file is there. Any other failure says nothing about the file, and throws a read error.
Fd open_stored(const std::string& path);
// One over the limit reads as "".
std::optional<std::string> read_stored(const std::string& path, std::size_t limit);
bool is_read_error(const Error& error);

// Names the kernel's boot, and the attaching of the disk that holds `path`. While it stays the same, whatever was
// written there can be read back, synced or not.
std::string boot_of(const std::string& path);

// Brings a file, or the names in a directory, to the disk. False, with errno, if it cannot.
bool sync_path(const std::string& path);
// As replace_file, but a power cut too leaves the old content or the new. Throws Error.
void replace_file_durably(const std::string& path, std::string_view content);

}  // namespace cordon
