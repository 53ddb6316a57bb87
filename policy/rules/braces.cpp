#include "policy/rules/braces.h"

#include <string>
#include <utility>

namespace cordon {
namespace {

constexpr std::size_t kMostAlternatives = 256;

}  // namespace

std::optional<Strings> expand_braces(std::string_view glob) {
  Strings done;
  Strings open{std::string(glob)};
  for (std::size_t steps = 0; !open.empty(); ++steps) {
    if (steps > 2 * kMostAlternatives || done.size() + open.size() > kMostAlternatives) return std::nullopt;
    const std::string text = std::move(open.back());
    open.pop_back();
    // The innermost pair first.
    const std::size_t close = text.find('}', text.find('{'));
    if (close == std::string::npos) {
      done.push_back(text);
      continue;
    }
    const std::size_t start = text.rfind('{', close);
    for (std::size_t end = close; end > start && open.size() <= kMostAlternatives;) {
      const std::size_t comma = text.find_last_of(",{", end - 1);
      open.push_back(text.substr(0, start).append(text, comma + 1, end - comma - 1).append(text, close + 1));
      end = comma;
    }
  }
  return done;
}

}  // namespace cordon
