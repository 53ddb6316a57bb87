#include "policy/rules/endpoint.h"

#include <algorithm>

#include "base/wildcard.h"
#include "policy/rules/host.h"

namespace cordon {
namespace {

constexpr int kMostDecodings = 4;

bool is_ambiguous(const std::string& segment) {
  const auto is_special = [](unsigned char c) {
    return c < ' ' || c == 0x7f || c == '/' || c == '\\' || c == ';' || c == '%' || c == '?' || c == '#';
  };
  return trim(segment) == "." || trim(segment) == ".." || !is_utf8(segment) || std::ranges::any_of(segment, is_special);
}

// A stray percent sign stays, as it does in lenient servers.
std::string decode_leniently(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    const auto escape = text.starts_with('%') ? percent_decode(text.substr(0, 3)) : std::nullopt;
    bytes += escape ? escape->front() : text.front();
    text.remove_prefix(escape ? 3 : 1);
  }
  return bytes;
}

bool rule_matches(const EndpointRule& rule, std::string_view method, std::span<const std::string> segments,
                  std::size_t base_length) {
  if (rule.method != "*" && to_upper(rule.method) != to_upper(method)) return false;
  // Many servers ignore case, so a rule that holds something back must too.
  const bool ignore_case = rule.decision != Decision::allow;
  if (path_matches(rule.path, segments, ignore_case)) return true;
  return base_length > 0 && base_length <= segments.size() &&
         path_matches(rule.path, segments.subspan(base_length), ignore_case);
}

}  // namespace

std::optional<Strings> path_segments(std::string_view path) {
  if (!path.starts_with('/') || contains(path, "//")) return std::nullopt;
  Strings segments = split(path, '/');
  for (std::string& segment : segments) {
    auto decoded = percent_decode(segment);
    if (!decoded || is_ambiguous(*decoded)) return std::nullopt;
    segment = std::move(*decoded);
  }
  return segments;
}

bool may_climb(std::string_view path) {
  std::string text(path);
  for (int round = 0; round < kMostDecodings; ++round) text = decode_leniently(text);
  std::ranges::replace(text, '\\', '/');
  std::ranges::replace(text, ';', '/');
  return std::ranges::count(split(text, '/'), "..") > 0;
}

bool path_matches(std::string_view glob, std::span<const std::string> segments, bool ignore_case) {
  const std::string decoded = decode_leniently(glob);
  const Strings parts = split(ignore_case ? to_lower(decoded) : decoded, '/');
  // Only the latest `**` is ever retried, which keeps the cost at parts times segments.
  std::size_t part = 0;
  std::size_t segment = 0;
  std::size_t retry_part = 0;
  std::size_t retry_segment = 0;
  while (segment < segments.size()) {
    if (part < parts.size() && parts[part] == "**") {
      retry_part = ++part;
      retry_segment = segment;
    } else if (part < parts.size() &&
               wildcard_match(parts[part], ignore_case ? to_lower(segments[segment]) : segments[segment])) {
      ++part;
      ++segment;
    } else if (retry_part > 0) {
      part = retry_part;
      segment = ++retry_segment;
    } else {
      return false;
    }
  }
  while (part < parts.size() && parts[part] == "**") ++part;
  return part == parts.size();
}

EndpointDecision decide_endpoint(const EndpointPolicy& policy, std::string_view method, const Strings& segments,
                                 std::size_t base_length) {
  for (const Decision decision : {Decision::deny, Decision::approve, Decision::allow}) {
    for (const EndpointRule& rule : policy.rules) {
      if (rule.decision == decision && rule_matches(rule, method, segments, base_length)) return {decision, &rule};
    }
  }
  const bool has_allow_rule = std::ranges::count(policy.rules, Decision::allow, &EndpointRule::decision) > 0;
  return {policy.fallback.value_or(has_allow_rule ? Decision::deny : Decision::allow)};
}

bool restricts(const EndpointPolicy& policy) {
  return !policy.rules.empty() || policy.fallback.value_or(Decision::allow) != Decision::allow;
}

}  // namespace cordon
