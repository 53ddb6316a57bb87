// The input is taken for an index, for each state file, and for a path in a git directory.
#include "policy/rules/git_directory.h"

#include <cstdlib>

#include "base/path.h"
#include "policy/rules/git_index.h"

using namespace cordon;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  for (const std::size_t hash_size : {kSha1Size, kSha256Size}) {
    for (const IndexEntry& entry : read_git_index(input, hash_size, [](std::string_view) { return true; }).entries) {
      if (entry.path.starts_with('/') || contains("/" + entry.path + "/", "/../") || entry.path.starts_with(".git/"))
        std::abort();
    }
  }
  for (const char* name : {"todo", "opts", "strategy", "apply-opt", "MERGE_RR"}) {
    const auto harmless = harmless_state_file(name, input);
    if (harmless && harmless_state_file(name, *harmless) != harmless) std::abort();
  }
  const std::string path = lexical_path("/.git/" + std::string(input));
  if (is_within(path, "/.git") && !is_within(path, classify_git_path("/.git", path).git_dir)) std::abort();
  return 0;
}
