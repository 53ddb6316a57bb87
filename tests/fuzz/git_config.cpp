// The input is git's config before a change, a `|`, and the config after it.
#include "policy/rules/git_config.h"

#include <algorithm>
#include <cstdlib>

using namespace cordon;

namespace {

// Named here apart from the parser's list of harmless keys, so that a slip in that list shows.
GitConfig entries_that_run_programs(GitConfig config) {
  std::erase_if(config, [](const GitConfigEntry& entry) {
    const std::string& name = entry.name;
    return !(name.starts_with("alias.") || name.starts_with("include") ||
             (name.starts_with("filter.") && !name.starts_with("filter.lfs.")) || name == "core.hookspath" ||
             name == "core.fsmonitor" || name == "core.sshcommand" ||
             (name.starts_with("remote.") && name.ends_with(".uploadpack")));
  });
  return config;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::size_t middle = std::min(input.find('|'), size);
  const std::string_view before = input.substr(0, middle);
  const std::string_view after = input.substr(std::min(middle + 1, size));
  const auto may_be_planted = [](const std::string& path) { return path.starts_with("/work"); };

  const auto was = parse_git_config(before);
  const auto now = parse_git_config(after);
  if (git_config_objection(before, before, may_be_planted).has_value() == was.has_value()) std::abort();
  if (git_config_objection(before, after, may_be_planted)) return 0;
  if (!was || !now || entries_that_run_programs(*was) != entries_that_run_programs(*now)) std::abort();
  return 0;
}
