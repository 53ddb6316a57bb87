#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "policy/rules/origin.h"

namespace cordon {

enum class Mode : std::uint8_t { read_only, workspace_write, danger_full_access };

struct ModeInfo {
  Mode mode;
  std::string_view name;
  std::string_view reads;
  std::string_view writes;
};

// Most confining first.
inline constexpr std::array<ModeInfo, 3> kModes{{
    {Mode::read_only, "read_only", "the system, toolchains and the workspace", "nothing"},
    {Mode::workspace_write, "workspace_write", "the system, toolchains and the workspace",
     "the workspace, the temp directories and a cache"},
    {Mode::danger_full_access, "danger_full_access", "everything", "everything"},
}};

enum class Watch : std::uint8_t { none, writes, refusals, all };

std::string_view mode_name(Mode mode);
std::string_view watch_name(Watch watch);

// These throw Error for an unknown name.
Mode parse_mode(const Sourced& setting);
Watch parse_watch(const Sourced& setting);

}  // namespace cordon
