#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/text.h"

namespace cordon {

// How a path stands to a pattern, from unrelated to matched.
enum class Reach : std::uint8_t {
  none,
  passing,   // something beneath it could match, but only by way of `**`
  ancestor,  // the pattern names it on the way to a match
  covered,   // it matches, or lies beneath a match
};

// A canonical directory, then glob segments. With no segments it is a plain path.
class PathPattern {
 public:
  static constexpr std::size_t kMostSegments = 60;

  // Throws Error past kMostSegments.
  explicit PathPattern(std::string root, Strings segments = {});

  Reach reach(std::string_view path) const;
  // Whether something that moves from one path to the other could match, or hold a match, where it did not before.
  bool is_nearer(std::string_view to, std::string_view from) const;
  // Whether a glob could match a path by having `name` as its last.
  bool may_end_in(std::string_view name) const;
  bool is_glob() const { return !segments_.empty(); }
  const std::string& root() const { return root_; }
  std::string text() const;

 private:
  struct Progress {
    Reach reach = Reach::none;
    std::uint64_t positions = 0;  // bit i says that the path can be matched by the first i segments
  };

  Progress follow(std::string_view path) const;
  std::uint64_t skip_empty_matches(std::uint64_t positions) const;

  std::string root_;
  Strings segments_;
};

}  // namespace cordon
