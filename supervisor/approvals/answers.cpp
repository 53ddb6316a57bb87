#include "supervisor/approvals/answers.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace cordon {
namespace {

constexpr std::array<std::string_view, 3> kScopeNames{"once", "run", "always"};
constexpr std::array<std::string_view, 7> kSourceNames{"",           "remembered", "timeout",       "run-ended",
                                                       "no-backend", "rate-limit", "managed-policy"};

}  // namespace

std::string_view ApprovalAnswer::source_name() const {
  return source == Source::backend ? backend : kSourceNames.at(static_cast<std::size_t>(source));
}

std::string_view scope_name(ApprovalScope scope) {
  return kScopeNames.at(static_cast<std::size_t>(scope));
}

std::optional<ApprovalScope> parse_scope(std::string_view name) {
  const auto* found = std::ranges::find(kScopeNames, name);
  return found == kScopeNames.end() ? std::nullopt
                                    : std::optional(static_cast<ApprovalScope>(found - kScopeNames.begin()));
}

std::optional<ApprovalAnswer> parse_typed_answer(std::string_view line) {
  const std::string word = to_lower(trim(line));
  if (word.empty() || word == "n" || word == "no") return ApprovalAnswer{false, ApprovalScope::once, "terminal"};
  if (word == "y" || word == "yes") return ApprovalAnswer{true, ApprovalScope::once, "terminal"};
  for (const std::string_view name : kScopeNames) {
    if (word == name || word == name.substr(0, 1))
      return ApprovalAnswer{true, parse_scope(name).value_or(ApprovalScope::once), "terminal"};
  }
  return std::nullopt;
}

}  // namespace cordon
