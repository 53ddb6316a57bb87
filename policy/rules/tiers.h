#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace cordon {

enum class Tier : std::uint8_t { direct, worktree, sandbox, container };

enum class Versions : std::uint8_t { shared, isolated, isolated_on_request, isolated_in_repository };

struct TierInfo {
  Tier tier;
  std::string_view name;
  Versions versions;  // whether the command works on a copy of the project
  bool isolates_rights;
  std::string_view summary;
  std::span<const std::string_view> does_not_protect;
};

// The one table, weakest first.
std::span<const TierInfo> tier_table();
const TierInfo& tier_info(Tier tier);
std::string_view tier_name(Tier tier);
std::string_view versions_text(Versions versions);

// Throws Error.
Tier parse_tier(const std::string& name);

}  // namespace cordon
