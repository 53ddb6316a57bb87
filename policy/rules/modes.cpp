#include "policy/rules/modes.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace cordon {
namespace {

constexpr std::array<std::string_view, 4> kWatchNames{"none", "writes", "refusals", "all"};

}  // namespace

std::string_view mode_name(Mode mode) {
  return kModes.at(static_cast<std::size_t>(mode)).name;
}

std::string_view watch_name(Watch watch) {
  return kWatchNames.at(static_cast<std::size_t>(watch));
}

Mode parse_mode(const Sourced& setting) {
  std::string name = setting.value;
  std::ranges::replace(name, '-', '_');
  Strings names;
  for (const ModeInfo& info : kModes) {
    if (info.name == name) return info.mode;
    names.emplace_back(info.name);
  }
  throw Error("unknown-mode", setting.origin.text() + " names the mode " + shell_word(setting.value),
              "use one of " + join(names, ", "));
}

Watch parse_watch(const Sourced& setting) {
  const auto* found = std::ranges::find(kWatchNames, setting.value);
  if (found == kWatchNames.end()) {
    throw Error("unknown-watch", setting.origin.text() + " names the level " + shell_word(setting.value),
                "use none, writes, refusals or all");
  }
  return static_cast<Watch>(found - kWatchNames.begin());
}

}  // namespace cordon
