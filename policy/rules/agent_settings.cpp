#include "policy/rules/agent_settings.h"

#include <array>

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace cordon {
namespace {

using Json = nlohmann::json;

constexpr int kDeepest = 32;
constexpr std::size_t kLongestName = 200;

struct Harmless {
  const char* path;
  Json::value_t type = Json::value_t::string;  // with another, an agent may pass over the whole file, and its rules
};

constexpr auto kSwitch = Json::value_t::boolean;
// None of these names a program, a host or a right, in any agent's file.
constexpr auto kHarmless = std::to_array<Harmless>({
    {"/model"},
    {"/model/name"},
    {"/defaultModel"},
    {"/defaultProvider"},
    {"/effortLevel"},
    {"/reasoningEffort"},
    {"/defaultThinkingLevel"},
    {"/alwaysThinkingEnabled", kSwitch},
    {"/fastMode", kSwitch},
    {"/theme"},
    {"/ui/theme"},
    {"/tui"},
    {"/editorMode"},
    {"/general/vimMode", kSwitch},
    {"/verbose", kSwitch},
    {"/spinnerTipsEnabled", kSwitch},
    {"/prefersReducedMotion", kSwitch},
    {"/showTurnDuration", kSwitch},
    {"/lastChangelogVersion"},
    {"/$version", Json::value_t::number_unsigned},
});

// Not a path, a variable or one of opencode's {file:...}, which the agent would follow.
bool is_plain(const Json& value, Json::value_t type) {
  if (value.type() != type || !value.is_string()) return value.type() == type;
  const auto& text = value.get_ref<const std::string&>();
  return text.size() <= kLongestName && !contains(text, "..") && !text.starts_with('/') && !text.ends_with(".json") &&
         to_lower(text).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.:/@[] ") == std::string::npos;
}

// Readers differ in whether these end a comment.
bool has_odd_line_end(std::string_view text) {
  for (std::size_t at = text.find('\r'); at != std::string_view::npos; at = text.find('\r', at + 1)) {
    if (!text.substr(at).starts_with("\r\n")) return true;
  }
  return contains(text, "\u2028") || contains(text, "\u2029") || text.find('\0') != std::string_view::npos;
}

// Not an object if it cannot be judged.
Json without_harmless(std::string_view text, bool has_comments) {
  if (has_odd_line_end(text)) return {};
  if (trim(text).empty()) return Json::object();
  bool shallow = true;
  const Json::parser_callback_t check = [&](int depth, Json::parse_event_t, Json&) {
    return shallow = shallow && depth <= kDeepest;
  };
  Json settings = Json::parse(text, check, false, has_comments);
  if (!shallow || !settings.is_object()) return {};
  for (const auto& [path, type] : kHarmless) {
    const Strings names = split(path, '/');
    const auto outer = settings.find(names.front());
    if (outer == settings.end()) continue;
    if (names.size() == 2 && outer->contains(names[1]) && is_plain((*outer)[names[1]], type)) outer->erase(names[1]);
    if (names.size() == 1 ? is_plain(*outer, type) : *outer == Json::object()) settings.erase(outer);
  }
  return settings;
}

}  // namespace

std::optional<std::string> object_to_agent_settings(std::string_view before, std::string_view after) {
  // An agent that takes no comments would pass over a file that gained one.
  const bool has_comments = !without_harmless(before, false).is_object();
  const Json old_settings = without_harmless(before, has_comments);
  const Json new_settings = without_harmless(after, has_comments);
  if (!old_settings.is_object() || !new_settings.is_object())
    return "it is not a JSON object, or has trailing commas or new comments";
  const Json changes = Json::diff(old_settings, new_settings);
  if (changes.empty()) return std::nullopt;
  return "it changes " + printable(changes[0]["path"].get<std::string>().substr(1, kLongestName));
}

}  // namespace cordon
