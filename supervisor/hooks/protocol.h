#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "supervisor/sessions/allow_protocol.h"

// How an agent's hook, or `cordon why --recent`, asks the supervisor for what the model should know.
//   news OCCASION PROMPT   -> a `refusal` row for each; done TEXT NOTE...
namespace cordon {

enum class Occasion : std::uint8_t { start, prompt, tool, asked };

std::string_view occasion_name(Occasion occasion);
std::optional<Occasion> parse_occasion(std::string_view name);

struct NewsRequest {
  static constexpr std::size_t kLongestPrompt = 200;

  Occasion occasion = Occasion::asked;
  std::string prompt;  // how the user's prompt starts

  static std::optional<NewsRequest> from_fields(const Strings& fields);
};

struct News {
  std::string text;  // all of it, for the model; printable but for its line ends, and empty if there is nothing to say
  std::vector<RefusalText> refusals;
  Strings notes;

  void send(int channel) const;
};

// Throws Error.
News ask_for_news(int channel, const NewsRequest& request);

}  // namespace cordon
