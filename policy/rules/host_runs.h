#pragma once

#include <optional>
#include <string_view>

namespace cordon {

// What kind of file that the host may run or trust a path is, if any: an index into a table, the gravest first.
std::optional<std::size_t> host_run_kind(std::string_view path);

}  // namespace cordon
