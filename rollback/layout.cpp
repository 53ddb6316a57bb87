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

std::optional<std::string> Layout::origin_of(const std::string& path) const {
  const auto entry = nearest_entry(placed_, path);
  if (entry != placed_.end() && entry->second.empty()) return std::nullopt;
  std::string origin = entry == placed_.end() ? path : entry->second + path.substr(entry->first.size());
  const auto ancestor = nearest_entry(saved, parent_path(origin));
  if (ancestor != saved.end() && !ancestor->second.is_directory()) return std::nullopt;
  return origin;
}

std::optional<std::string> Layout::location_of(const std::string& origin) const {
  const auto entry = nearest_entry(locations_, origin);
  std::string path = entry == locations_.end() ? origin : entry->second + origin.substr(entry->first.size());
  if (origin_of(path) != origin) return std::nullopt;
  return path;
}

std::string Layout::slot_of(const std::string& path) const {
  auto entry = nearest_entry(placed_, parent_path(path));
  while (entry != placed_.end() && entry->second.empty()) entry = nearest_entry(placed_, parent_path(entry->first));
  return entry == placed_.end() ? path : entry->second + path.substr(entry->first.size());
}

bool Layout::is_renamed(const std::string& path) const {
  const auto entry = placed_.find(path);
  return entry != placed_.end() && !entry->second.empty();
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
  const auto before = saved.find(*origin);
  if (before == saved.end() || before->second.is_directory()) place(path, "");
}

void Layout::adopt(const std::string& path, const Strings& children) {
  unplace(path);
  for (const std::string& name : children) {
    const std::string child = join_path(path, name);
    saved.try_emplace(child);
    if (!is_renamed(child)) mark_new(child);
  }
}

Layout::Subtree Layout::detach(const std::string& path) {
  Subtree subtree;
  if (path.empty()) return subtree;
  const auto origin = origin_of(path);
  const auto before = origin ? saved.find(*origin) : saved.end();
  if (before != saved.end() && before->second.is_directory()) subtree.origin = *origin;
  const auto [first, last] = entries_beneath(placed_, path);
  for (auto entry = first; entry != last; ++entry)
    subtree.inner.emplace(entry->first.substr(path.size()), entry->second);
  for (const auto& entry : subtree.inner) unplace(path + entry.first);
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
  const auto entry = placed_.find(path);
  if (entry == placed_.end()) return;
  locations_.erase(entry->second);
  placed_.erase(entry);
}

}  // namespace cordon
