#include "rollback/authorship.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/file.h"
#include "base/path.h"
#include "base/sha256.h"
#include "rollback/repository.h"

namespace cordon {
namespace {

constexpr Fingerprint kSizeBits = 0xffff;
constexpr std::uint64_t kSizeModulus = 65521;

Fingerprint hash_of(std::string_view text) {
  const Hash hash = Sha256().add(text).finish();
  Fingerprint print = 0;
  for (std::size_t i = 0; i < sizeof print; ++i) print = print << 8U | static_cast<unsigned char>(hash.at(i));
  return print;
}

Fingerprint print_of(const std::string& path, const FileState& state) {
  const Fingerprint rest = hash_of(fmt::format("{}/{}/{}.{}/{}", base_name(path), state.mode, state.modified.seconds,
                                               state.modified.nanoseconds, state.target));
  return (rest & ~kSizeBits) | state.size % kSizeModulus;
}

Fingerprint version_1_print(std::string_view name, const FileState& state) {
  return hash_of(fmt::format("{}/{}/{}/{}.{}/{}", name, state.mode, state.size, state.modified.seconds,
                             state.modified.nanoseconds, state.target));
}

// `git status` rewrites an index without changing what is staged.
std::optional<Fingerprint> staged_print(const std::string& path, const FileState& state) {
  if (!state.is_file() || !is_git_index(path)) return std::nullopt;
  const Fd file(open_without_links(AT_FDCWD, path.c_str(), O_RDONLY | O_NONBLOCK));
  const auto bytes = file ? read_all(file.get(), kLargestIndex) : std::nullopt;
  const auto digest = bytes ? staged_digest(*bytes) : std::nullopt;
  return digest ? std::optional(hash_of(*digest)) : std::nullopt;
}

}  // namespace

std::vector<Fingerprint> fingerprints_of(const std::string& path, const FileState& state) {
  if (!state.exists() || state.is_directory()) return {};
  std::vector prints{print_of(path, state)};
  if (const auto staged = staged_print(path, state)) prints.push_back(*staged);
  return prints;
}

bool Authorship::add(Fingerprint print) {
  const std::lock_guard lock(mutex_);
  return prints_.insert(print).second;
}

bool Authorship::hold(const std::string& inode) {
  const std::lock_guard lock(mutex_);
  return std::exchange(held_[inode], kForEver) != kForEver;
}

void Authorship::release(const std::string& inode) {
  const std::lock_guard lock(mutex_);
  held_.erase(inode);
}

void Authorship::add_span(std::int64_t from, std::int64_t until) {
  const std::lock_guard lock(mutex_);
  spans_.emplace_back(from, until);
}

void Authorship::end_holds(std::int64_t until) {
  const std::lock_guard lock(mutex_);
  for (auto& held : held_) {
    if (held.second == kForEver) held.second = until;
  }
}

bool Authorship::knows(const std::string& path, const FileState& state) const {
  const Fingerprint print = print_of(path, state);
  const std::lock_guard lock(mutex_);
  const auto next = prints_.lower_bound(ignores_sizes_ ? print & ~kSizeBits : print);
  if (next != prints_.end() && *next <= (ignores_sizes_ ? print | kSizeBits : print)) return true;
  if (version_1_ && (prints_.contains(version_1_print(base_name(path), state)) ||
                     prints_.contains(version_1_print(state.inode, state)))) {
    return true;
  }
  // A new name, anywhere, moves the time of the last change.
  const auto held = held_.find(state.inode);
  if (held != held_.end() && std::min(state.modified, state.changed).total() <= held->second) return true;
  const std::int64_t changed = state.changed.total();
  return std::ranges::any_of(spans_, [&](const auto& span) { return span.first <= changed && changed <= span.second; });
}

bool Authorship::is_runs(const std::string& path, const FileState& state) const {
  if (!state.exists() || state.is_directory() || knows(path, state)) return true;
  const auto staged = staged_print(path, state);
  const std::lock_guard lock(mutex_);
  return staged && prints_.contains(*staged);
}

}  // namespace cordon
