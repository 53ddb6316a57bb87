#include "policy/rules/agent_settings.h"

#include <array>

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace cordon {
namespace {

using Json = nlohmann::json;

constexpr int kDeepest = 32;
constexpr std::size_t kLongestName = 200;
// None of these names a program, a host or a right, in any agent's file.
constexpr std::array kHarmless{"/model", "/model/name", "/effortLevel", "/alwaysThinkingEnabled", "/fastMode", "/theme",
                               "/ui/theme", "/editorMode", "/general/vimMode", "/verbose", "/spinnerTipsEnabled",
                               "/prefersReducedMotion", "/showTurnDuration", "/tui", "/reasoningEffort", "/defaultModel",
                               "/defaultProvider", "/defaultThinkingLevel", "/lastChangelogVersion", "/$version"};

// Not a path, a variable or one of opencode's {file:...}, which the agent would follow.
bool is_plain(const Json& value) {
  if (!value.is_string()) return value.is_primitive();
  const auto& text = value.get_ref<const std::string&>();
  return text.size() <= kLongestName && !contains(text, "..") && !text.starts_with('/') && !text.ends_with(".json") &&
         to_lower(text).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.:/@[] ") == std::string::npos;
}

// Not an object if it cannot be judged.
Json without_harmless(std::string_view text) {
  if (trim(text).empty()) return Json::object();
  bool shallow = true;
  const Json::parser_callback_t check = [&](int depth, Json::parse_event_t, Json&) {
    return shallow = shallow && depth <= kDeepest;
  };
  Json settings = Json::parse(text, check, false);
  if (!shallow || !settings.is_object()) return {};
  for (const char* path : kHarmless) {
    const Strings names = split(path, '/');
    const auto outer = settings.find(names.front());
    if (outer == settings.end()) continue;
    if (names.size() == 2 && outer->contains(names[1]) && is_plain((*outer)[names[1]])) outer->erase(names[1]);
    if (names.size() == 1 ? is_plain(*outer) : *outer == Json::object()) settings.erase(outer);
  }
  return settings;
}

}  // namespace

std::optional<std::string> object_to_agent_settings(std::string_view before, std::string_view after) {
  const Json old_settings = without_harmless(before);
  const Json new_settings = without_harmless(after);
  if (!old_settings.is_object() || !new_settings.is_object()) return "it is not plain JSON";
  const Json changes = Json::diff(old_settings, new_settings);
  if (changes.empty()) return std::nullopt;
  return "it changes " + printable(changes[0]["path"].get<std::string>().substr(1, kLongestName));
}

}  // namespace cordon
