#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cordon {

enum class ApprovalScope : std::uint8_t { once, run, always };

struct ApprovalAnswer {
  // Besides a backend, the queue itself answers, for one of these reasons.
  enum class Source : std::uint8_t { backend, remembered, timeout, run_ended, no_backend, rate_limit, ceiling };

  bool approved = false;
  ApprovalScope scope = ApprovalScope::once;
  std::string backend;
  Source source = Source::backend;

  // For the record: who answered, or why nobody did.
  std::string_view source_name() const;
};

std::string_view scope_name(ApprovalScope scope);
std::optional<ApprovalScope> parse_scope(std::string_view name);

// A line typed at the prompt. Empty if it is no answer.
std::optional<ApprovalAnswer> parse_typed_answer(std::string_view line);

}  // namespace cordon
