#include "policy/review/hook_stubs.h"

#include <sys/file.h>

#include <algorithm>

#include <fmt/format.h>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/sha256.h"

namespace cordon {
namespace {

// git-lfs replaces a hook whose first KiB is blank, and gives up at any other that is not its own. git has sh run a
// hook that names no interpreter.
constexpr std::size_t kBlanks = 1024;
constexpr std::string_view kMark = "\n# A sandbox of cordon's installed this hook. It runs only in a sandbox.\n";
constexpr std::size_t kLongestQuotation = 4096;
// A shell script is sourced, so that it finds its neighbours by $0.
constexpr const char* kScript = R"(if [ -z "${{{0}-}}" ] || [ ! -f "${0}{1}" ]; then
  echo 'cordon: the hook {2} did not run, since a sandbox installed it; see `cordon review`' >&2
else
  case $(head -n 1 "${0}{1}") in
    '#!'*[/\ ]sh) . "${0}{1}" ;;
    '#!'* | ?ELF*) "${0}{1}" "$@" ;;
    *) . "${0}{1}" ;;
  esac
fi
)";

std::string copy_name(const std::string& hook) {
  return "/" + sha256_hex(parent_path(hook)).substr(0, 16) + "/" + std::string(base_name(hook));
}

// An installer knows its hook by a line of it.
std::string as_comment(std::string_view script) {
  std::string text;
  for (const std::string& line : split(script.substr(0, kLongestQuotation), '\n'))
    text += "# " + printable(line) + "\n";
  return text;
}

void exclude_stub(const ReviewItem& hook, bool excluded) {
  if (!hook.work_tree.empty()) set_excluded(hook.common_dir, hook.relative_path(), excluded);
}

}  // namespace

bool is_plain_hook_name(std::string_view name) {
  return to_lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") == std::string::npos;
}

std::string hook_copy_path(const std::string& tmpdir, const std::string& hook) {
  return hook_copies_dir(tmpdir) + copy_name(hook);
}

bool is_hook_stub(const Content& content) {
  return content.bytes.size() > kBlanks && std::string_view(content.bytes).substr(kBlanks).starts_with(kMark);
}

void place_hook_stub(const ReviewItem& hook) {
  const Content present = read_content(hook.path);
  if (!hook.content.is(Content::Kind::file) || base_name(hook.path).starts_with('.')) return;
  if (!present.is(Content::Kind::absent) && !is_hook_stub(present)) return;
  const std::string script =
      fmt::format(fmt::runtime(kScript), kHooksVariable, copy_name(hook.path), base_name(hook.path));
  const Content stub = Content::file(std::string(kBlanks, ' ').append(kMark) + script + as_comment(hook.content.bytes),
                                     hook.content.executable() ? 0755 : 0644);
  if (stub.same_as(present)) return;
  exclude_stub(hook, true);
  if (!put_content(hook.path, stub)) throw_errno("file-not-written", "write " + hook.path);
}

void remove_hook_stub(const ReviewItem& hook) {
  if (is_hook_stub(read_content(hook.path))) put_content(hook.path, {});
  exclude_stub(hook, false);
}

bool set_own_hooks_path(const std::string& tmpdir, std::string_view value) {
  std::string text = "[core]\n\thooksPath = \"";
  for (const char c : value) text.append(contains("\"\\\n", {&c, 1}) ? "\\" : "").push_back(c == '\n' ? 'n' : c);
  return put_content(own_git_config(tmpdir), Content::file(text + "\"\n", 0600));
}

Fd use_hook_stubs(const ReviewStore& store) {
  Fd handle = open_path(store.make("hook"), O_RDONLY | O_DIRECTORY);
  TEMP_FAILURE_RETRY(::flock(handle.get(), LOCK_SH));
  return handle;
}

void remove_hook_stubs(const ReviewStore& store) {
  const Fd handle = open_path(store.directory() + "/hook", O_RDONLY | O_DIRECTORY);
  if (!handle || ::flock(handle.get(), LOCK_EX | LOCK_NB) != 0) return;
  std::ranges::for_each(store.items(ReviewItem::Kind::hook), remove_hook_stub);
}

}  // namespace cordon
