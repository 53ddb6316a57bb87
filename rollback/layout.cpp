#include "rollback/layout.h"

#include "base/path.h"

namespace cordon {
namespace {

// The entry for `path`, or else for its nearest ancestor that has one.
template <typename Map>
auto nearest_entry(const Map& map, std::string_view path) {
  if (map.empty()) return map.end();
  auto found = map.find(path);
  while (found == map.end() && path.size() > 1) {
    path = parent_path(path);
    found = map.find(path);
  }
  return found;
}

// '0' is the character after '/'.
auto entries_beneath(const Layout::Paths& paths, const std::string& path) {
  return std::pair(paths.lower_bound(path + "/"), paths.lower_bound(path + "0"));
}

}  // namespace

Saved Saved::of(const FileState& state, LinePlace line) {
  return {.offset = line.offset,
          .length = line.length,
          .type = state.is_directory() ? Type::directory
                  : state.is_file()    ? Type::file
                  : state.exists()     ? Type::other
                                       : Type::absent,
          .only_as_parent = state.only_as_parent,
          .lacks_content = state.is_file() && state.content.empty(),
          .is_hard_linked = state.is_hard_linked()};
}

std::string path_after_rename(const std::string& path, const std::string& from, const std::string& to, bool exchange) {
  if (is_within(path, from)) return to.empty() ? "" : to + path.substr(from.size());
  if (exchange && is_within(path, to)) return from.empty() ? "" : from + path.substr(to.size());
  return path;
}

const Saved* Layout::find(std::string_view origin) const {
  const auto found = saved().find(origin);
  return found == saved().end() ? nullptr : &found->second;
}

Saved& Layout::entry(std::string_view origin) {
  const auto next = storage_->saved.lower_bound(origin);
  if (next != storage_->saved.end() && next->first == origin) return next->second;
  return storage_->saved.emplace_hint(next, keep(origin), Saved{})->second;
}

std::string_view Layout::keep(std::string_view path) const {
  if (path.empty()) return {};
  auto* copy = static_cast<char*>(storage_->memory.allocate(path.size(), 1));
  return {copy, path.copy(copy, path.size())};
}

std::optional<std::string> Layout::origin_of(const std::string& path) const {
  const auto found = nearest_entry(placed_, path);
  if (found != placed_.end() && found->second.empty()) return std::nullopt;
  std::string origin = found == placed_.end() ? path : found->second + path.substr(found->first.size());
  const auto ancestor = nearest_entry(saved(), parent_path(origin));
  if (ancestor != saved().end() && !ancestor->second.is_directory()) return std::nullopt;
  return origin;
}

std::optional<std::string> Layout::location_of(const std::string& origin) const {
  const auto found = nearest_entry(locations_, origin);
  std::string path = found == locations_.end() ? origin : found->second + origin.substr(found->first.size());
  if (origin_of(path) != origin) return std::nullopt;
  return path;
}

std::string Layout::slot_of(const std::string& path) const {
  auto found = nearest_entry(placed_, parent_path(path));
  while (found != placed_.end() && found->second.empty()) found = nearest_entry(placed_, parent_path(found->first));
  return found == placed_.end() ? path : found->second + path.substr(found->first.size());
}

bool Layout::is_renamed(const std::string& path) const {
  const auto found = placed_.find(path);
  return found != placed_.end() && !found->second.empty();
}

bool Layout::has_placed_within(const std::string& path) const {
  const auto [first, last] = entries_beneath(placed_, path);
  return first != last || placed_.contains(path);
}

void Layout::rename(const std::string& from, const std::string& to, bool exchange) {
  const Subtree moved = detach(from);
  const Subtree displaced = detach(to);
  attach(to, moved);
  attach(from, exchange ? displaced : Subtree{});
}

void Layout::mark_new(const std::string& path) {
  unplace(path);
  const auto origin = origin_of(path);
  if (!origin) return;
  // Where no directory was, whatever is found is known to be new without a mark.
  const Saved* before = find(*origin);
  if (before == nullptr || before->is_directory()) place(path, "");
}

void Layout::adopt(const std::string& path, const Strings& children) {
  unplace(path);
  const std::string origin = origin_of(path).value_or(path);
  for (const std::string& name : children) {
    const std::string child = join_path(path, name);
    entry(join_path(origin, name));
    if (!is_renamed(child)) {
      mark_new(child);
    } else if (placed_.at(child) == join_path(origin, name)) {
      unplace(child);
    }
  }
}

Layout::Subtree Layout::detach(const std::string& path) {
  Subtree subtree;
  if (path.empty()) return subtree;
  const auto origin = origin_of(path);
  const Saved* before = origin ? find(*origin) : nullptr;
  if (before != nullptr && before->is_directory()) subtree.origin = *origin;
  const auto [first, last] = entries_beneath(placed_, path);
  for (auto found = first; found != last; ++found)
    subtree.inner.emplace(found->first.substr(path.size()), found->second);
  for (const auto& inner : subtree.inner) unplace(path + inner.first);
  unplace(path);
  return subtree;
}

void Layout::attach(const std::string& path, const Subtree& subtree) {
  if (path.empty()) return;
  if (subtree.origin.empty()) {
    mark_new(path);
  } else if (origin_of(path) != subtree.origin) {
    place(path, subtree.origin);
  }
  for (const auto& [rest, origin] : subtree.inner) place(path + rest, origin);
}

void Layout::place(const std::string& path, const std::string& origin) {
  placed_[path] = origin;
  if (!origin.empty()) locations_[origin] = path;
}

void Layout::unplace(const std::string& path) {
  const auto found = placed_.find(path);
  if (found == placed_.end()) return;
  locations_.erase(found->second);
  placed_.erase(found);
}

}  // namespace cordon
