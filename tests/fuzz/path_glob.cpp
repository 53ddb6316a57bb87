// The input is a glob, a `|`, and a path.
#include <fnmatch.h>

#include <algorithm>
#include <cstdlib>

#include "base/path.h"
#include "base/wildcard.h"
#include "policy/rules/path_pattern.h"

using namespace cordon;

namespace {

// Where the two syntaxes mean the same, libc is the judge.
void compare_with_libc(const std::string& pattern, const std::string& name) {
  const bool matches = wildcard_match(pattern, name);
  const auto is_ascii = [](char c) { return c > 0 && c < 0x7f; };
  if (!std::ranges::all_of(pattern + name, is_ascii) || contains(pattern, "[") || pattern.ends_with('\\')) return;
  if (matches != (::fnmatch(pattern.c_str(), name.c_str(), 0) == 0)) std::abort();
}

// All that lies beneath a match is covered, and nothing beneath an unrelated path is related.
void check_descent(const PathPattern& pattern, const Strings& names) {
  std::string path = "/";
  Reach above = pattern.reach(path);
  for (const std::string& name : names) {
    path = join_path(path, name);
    const Reach reach = pattern.reach(path);
    if ((above == Reach::covered || above == Reach::none) && reach != above) std::abort();
    above = reach;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string input(reinterpret_cast<const char*>(data), std::min<size_t>(size, 512));
  const std::size_t middle = std::min(input.find('|'), input.size());
  const std::string glob = input.substr(0, middle);
  const std::string path = input.substr(std::min(middle + 1, input.size()));
  compare_with_libc(glob, path);

  const Strings segments = split(glob, '/');
  if (segments.size() > PathPattern::kMostSegments) return 0;
  for (const char* root : {"/", "/w"}) check_descent(PathPattern(root, segments), split(lexical_path("/" + path), '/'));
  return 0;
}
