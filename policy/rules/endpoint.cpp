#include "policy/rules/endpoint.h"

#include <algorithm>

#include "base/wildcard.h"
#include "policy/rules/braces.h"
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

bool segments_match(std::string_view glob, std::span<const std::string> segments, bool ignore_case) {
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

// nono's `*` also crosses slashes, and a rule that holds something back takes the wider reading.
bool matches_widely(std::string_view glob, std::span<const std::string> segments) {
  std::string path;
  for (const std::string& segment : segments) path.append("/").append(to_lower(segment));
  return std::ranges::any_of(expand_braces(glob).value_or(Strings{"*"}), [&](const std::string& each) {
    return wildcard_match("/" + join(split(to_lower(decode_leniently(each)), '/'), "/"), path);
  });
}

bool rule_matches(const EndpointRule& rule, std::string_view method, std::span<const std::string> segments,
                  std::size_t base_length, bool widely) {
  if (rule.method != "*" && to_upper(rule.method) != to_upper(method)) return false;
  const auto matches = [&](std::span<const std::string> path) {
    // Many servers ignore case, so a rule that holds something back must too.
    return path_matches(rule.path, path, rule.decision != Decision::allow) ||
           (widely && matches_widely(rule.path, path));
  };
  return matches(segments) ||
         (base_length > 0 && base_length <= segments.size() && matches(segments.subspan(base_length)));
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
  if (!contains(glob, "{")) return segments_match(glob, segments, ignore_case);
  return std::ranges::any_of(expand_braces(glob).value_or(Strings{}),
                             [&](const std::string& each) { return segments_match(each, segments, ignore_case); });
}

EndpointDecision decide_endpoint(const EndpointPolicy& policy, std::string_view method, const Strings& segments,
                                 std::size_t base_length) {
  const auto find = [&](Decision decision, bool widely) -> const EndpointRule* {
    const auto found = std::ranges::find_if(policy.rules, [&](const EndpointRule& rule) {
      return rule.decision == decision && rule_matches(rule, method, segments, base_length, widely);
    });
    return found == policy.rules.end() ? nullptr : &*found;
  };
  if (const EndpointRule* rule = find(Decision::deny, true)) return {Decision::deny, rule};
  const bool has_allow_rule = std::ranges::count(policy.rules, Decision::allow, &EndpointRule::decision) > 0;
  const EndpointRule* allowing = find(Decision::allow, false);
  const Decision otherwise = allowing != nullptr
                                 ? Decision::allow
                                 : policy.fallback.value_or(has_allow_rule ? Decision::deny : Decision::allow);
  // An approve rule holds back what would pass, and opens what would not.
  if (const EndpointRule* rule = find(Decision::approve, otherwise == Decision::allow))
    return {Decision::approve, rule};
  return {otherwise, allowing};
}

bool restricts(const EndpointPolicy& policy) {
  return !policy.rules.empty() || policy.fallback.value_or(Decision::allow) != Decision::allow;
}

}  // namespace cordon
