#pragma once

#include <string>

#include "policy/review/store.h"

// How a held hook runs inside a sandbox. The run has a copy of it. Where the host has no hook of that name, a stub
// stands in the hooks directory while runs last: it runs the copy inside a sandbox, and nothing outside.
namespace cordon {

// Inside a sandbox, it names the directory of the copies.
inline constexpr const char* kHooksVariable = "CORDON_HOOKS";

inline std::string hook_copies_dir(const std::string& tmpdir) {
  return tmpdir + "/.cordon-hooks";
}

// Git inside a sandbox includes this file.
inline std::string own_git_config(const std::string& tmpdir) {
  return hook_copies_dir(tmpdir) + "/config";
}

// Whether a stub can name it.
bool is_plain_hook_name(std::string_view name);
std::string hook_copy_path(const std::string& tmpdir, const std::string& hook);
bool is_hook_stub(const Content& content);

// Does nothing if the host has a hook there.
void place_hook_stub(const ReviewItem& hook);
void remove_hook_stub(const ReviewItem& hook);

// Sets core.hooksPath for the run's own git.
bool set_own_hooks_path(const std::string& tmpdir, std::string_view value);

// A run holds this while it needs the stubs.
[[nodiscard]] Fd use_hook_stubs(const ReviewStore& store);
// Unless a run still needs them.
void remove_hook_stubs(const ReviewStore& store);

}  // namespace cordon
