#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "policy/rules/approval.h"
#include "policy/rules/verdict.h"

namespace cordon {

struct EndpointRule {
  Decision decision = Decision::allow;
  std::string method;  // "*" for any
  std::string path;    // `*` is one segment, `**` any number
  std::string reason;
  ApprovalRoute approval;
};

struct EndpointPolicy {
  std::vector<EndpointRule> rules;
  std::optional<Decision> fallback;  // unset: deny if there is an allow rule, else allow
};

// The decoded segments of a request's path. Empty if servers could disagree about what it names: dot or empty
// segments, path parameters, backslashes, control characters, or an encoded slash or percent sign.
std::optional<Strings> path_segments(std::string_view path);

// True if any decoding of `path` holds a `..` segment. The weaker test, for a route with no rules.
bool may_climb(std::string_view path);

// `*` matches within one segment and `**` any number of segments. A trailing slash counts for nothing.
bool path_matches(std::string_view glob, std::span<const std::string> segments, bool ignore_case);

struct EndpointDecision {
  Decision decision = Decision::allow;
  const EndpointRule* rule = nullptr;  // null if the fallback decided
};

// Deny beats approve, which beats allow. A rule may give the path whole, or without its first `base_length` segments.
EndpointDecision decide_endpoint(const EndpointPolicy& policy, std::string_view method, const Strings& segments,
                                 std::size_t base_length);

bool restricts(const EndpointPolicy& policy);

}  // namespace cordon
