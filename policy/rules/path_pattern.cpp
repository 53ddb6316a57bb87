#include "policy/rules/path_pattern.h"

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "base/wildcard.h"

namespace cordon {
namespace {

constexpr std::uint64_t bit(std::size_t position) {
  return std::uint64_t{1} << position;
}

}  // namespace

PathPattern::PathPattern(std::string root, Strings segments) : root_(std::move(root)), segments_(std::move(segments)) {
  if (segments_.size() > kMostSegments) {
    throw Error("glob-too-long", "a glob has more than " + counted(kMostSegments, "segment"), "use ** for any depth");
  }
}

std::uint64_t PathPattern::skip_empty_matches(std::uint64_t positions) const {
  for (std::size_t i = 0; i < segments_.size(); ++i) {
    if ((positions & bit(i)) != 0 && segments_[i] == "**") positions |= bit(i + 1);
  }
  return positions;
}

Reach PathPattern::reach(std::string_view path) const {
  return follow(path).reach;
}

bool PathPattern::is_nearer(std::string_view to, std::string_view from) const {
  const Progress before = follow(from);
  const Progress after = follow(to);
  if (after.reach == Reach::none || before.reach == Reach::covered || to == from) return false;
  return !is_within(to, root_) || after.reach > before.reach || (after.positions & ~before.positions) != 0;
}

bool PathPattern::may_end_in(std::string_view name) const {
  const auto last = std::find_if(segments_.rbegin(), segments_.rend(), [](auto& segment) { return segment != "**"; });
  return last != segments_.rend() && wildcard_match(*last, name);
}

PathPattern::Progress PathPattern::follow(std::string_view path) const {
  if (!is_within(path, root_)) return {is_within(root_, path) ? Reach::ancestor : Reach::none};
  std::uint64_t positions = skip_empty_matches(1);
  bool named = true;
  std::string_view rest = path.substr(root_.size());
  while ((positions & bit(segments_.size())) == 0) {
    if (rest.starts_with('/')) rest.remove_prefix(1);
    if (positions == 0) return {};
    if (rest.empty()) return {named ? Reach::ancestor : Reach::passing, positions};
    const std::string_view name = rest.substr(0, std::min(rest.find('/'), rest.size()));
    rest.remove_prefix(name.size());
    std::uint64_t next = 0;
    named = false;
    for (std::size_t i = 0; i < segments_.size(); ++i) {
      if ((positions & bit(i)) == 0) continue;
      if (segments_[i] == "**") {
        next |= bit(i);
      } else if (wildcard_match(segments_[i], name)) {
        next |= bit(i + 1);
        named = true;
      }
    }
    positions = skip_empty_matches(next);
  }
  return {Reach::covered, positions};
}

std::string PathPattern::text() const {
  return join_path(root_, join(segments_, "/"));
}

}  // namespace cordon
