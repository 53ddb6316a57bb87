#include "supervisor/hooks/protocol.h"

#include <algorithm>
#include <array>

#include "base/message.h"

namespace cordon {
namespace {

constexpr std::array<std::string_view, 4> kOccasions{"start", "prompt", "tool", "asked"};

}  // namespace

std::string_view occasion_name(Occasion occasion) {
  return kOccasions.at(static_cast<std::size_t>(occasion));
}

std::optional<Occasion> parse_occasion(std::string_view name) {
  const auto* found = std::ranges::find(kOccasions, name);
  return found == kOccasions.end() ? std::nullopt : std::optional(static_cast<Occasion>(found - kOccasions.begin()));
}

std::optional<NewsRequest> NewsRequest::from_fields(const Strings& fields) {
  const auto occasion = fields.size() == 3 ? parse_occasion(fields[1]) : std::nullopt;
  if (!occasion || fields[2].size() > kLongestPrompt) return std::nullopt;
  return NewsRequest{*occasion, fields[2]};
}

void News::send(int channel) const {
  for (const RefusalText& refusal : refusals) send_message(channel, refusal.to_fields());
  Strings last{"done", text};
  last.insert(last.end(), notes.begin(), notes.end());
  send_message(channel, last);
}

News ask_for_news(int channel, const NewsRequest& request) {
  std::string_view prompt = request.prompt;
  std::size_t end = 0;
  for (std::size_t length = 0; (length = utf8_length(prompt.substr(end))) > 0 && prompt[end] != '\0' &&
                               end + length <= NewsRequest::kLongestPrompt;)
    end += length;
  send_message(channel, {"news", std::string(occasion_name(request.occasion)), std::string(prompt.substr(0, end))});
  News news;
  Strings fields;
  while (auto refusal = RefusalText::from_fields(fields = receive_reply(channel)))
    news.refusals.push_back(std::move(*refusal));
  if (fields.size() < 2) return news;
  news.text = fields[1];
  news.notes.assign(fields.begin() + 2, fields.end());
  return news;
}

}  // namespace cordon
