#include "rollback/overview.h"

#include <algorithm>
#include <map>

#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "base/path.h"
#include "rollback/repository.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;
using Kind = Change::Kind;
using Refs = std::map<std::string, std::string>;
using Directories = std::set<std::string, std::less<>>;

constexpr std::size_t kMostItems = 500;
constexpr std::size_t kMostInOneDirectory = 100;
constexpr std::size_t kMostRefs = 50;
constexpr std::size_t kMostRepositories = 20;
constexpr std::size_t kLongestRef = 1000;

// One side of a repository: as it was, or as it is.
class GitFiles {
 public:
  GitFiles(const Baseline& baseline, std::string git_dir, bool is_before)
      : baseline_(baseline), git_dir_(std::move(git_dir)), is_before_(is_before) {}

  std::string read(const std::string& name, std::size_t limit) const {
    try {
      const std::string path = join_path(git_dir_, name);
      return baseline_.read(is_before_ ? baseline_.at_start(path) : baseline_.look(path), limit);
    } catch (const SystemFailure&) {
      return "";
    }
  }

  const Refs& packed() {
    if (packed_) return *packed_;
    packed_.emplace();
    for (const std::string& line : split(read("packed-refs", kLargestIndex), '\n')) {
      const std::size_t space = line.find(" refs/");
      if (space != std::string::npos && line.size() < kLongestRef)
        (*packed_)[line.substr(space + 1)] = line.substr(0, space);
    }
    return *packed_;
  }

  std::string value(const std::string& name) {
    const std::string loose = read(name, kLongestRef);
    if (!loose.empty()) return std::string(trim(loose));
    const auto found = packed().find(name);
    return found == packed().end() ? "" : found->second;
  }

 private:
  const Baseline& baseline_;
  std::string git_dir_;
  bool is_before_;
  std::optional<Refs> packed_;
};

// `names` are the changed files that may say where a ref points, or what is staged.
void describe(const Baseline& baseline, std::set<std::string> names, Overview::Repository& repository) {
  GitFiles before(baseline, repository.git_dir, true);
  GitFiles now(baseline, baseline.layout().location_of(repository.git_dir).value_or(repository.git_dir), false);
  if (names.erase("index") > 0) {
    repository.staged_differs =
        staged_digest(before.read("index", kLargestIndex)) != staged_digest(now.read("index", kLargestIndex));
  }
  if (names.erase("packed-refs") > 0) {
    std::vector<std::pair<std::string, std::string>> differing;
    std::ranges::set_symmetric_difference(before.packed(), now.packed(), std::back_inserter(differing));
    for (const auto& ref : differing) names.insert(ref.first);
  }
  for (const std::string& name : names) {
    Overview::RefMove move{name, before.value(name), now.value(name)};
    if (move.before != move.now) repository.refs.push_back(std::move(move));
    if (repository.refs.size() == kMostRefs) break;
  }
}

// The directory in the workspace itself that holds a path.
std::string_view top_directory(std::string_view path, const std::string& workspace) {
  if (!is_within(path, workspace)) return parent_path(path);
  return path.substr(0, path.find('/', workspace.size() + 1));
}

// Returns false if the path is beneath none of them. `counted` says where each one's item is.
bool add_folded(std::vector<Overview::Item>& items, std::map<std::string, std::size_t>& counted,
                const Directories& directories, const Overview::Item& item) {
  std::string_view up = item.path;
  while (!directories.contains(up) && up.size() > 1) up = parent_path(up);
  if (!directories.contains(up)) return false;
  const auto [place, is_new] = counted.emplace(up, items.size());
  const bool is_whole = item.path == up && (item.kind == Kind::created || item.kind == Kind::deleted);
  if (is_new) items.push_back({.kind = is_whole ? item.kind : Kind::modified, .path = place->first});
  Overview::Item& folded = items[place->second];
  folded.folded += std::max<std::uint64_t>(item.folded, 1);
  folded.conflict = folded.conflict || item.conflict;
  return true;
}

Overview overview_in(const Json& line) {
  Overview overview{.unlisted = static_cast<std::uint64_t>(number_member(line, "unlisted"))};
  for (const Json& item : member(line, "items")) {
    overview.items.push_back(
        {static_cast<Kind>(std::clamp<std::int64_t>(number_member(item, "kind"), 0, 4)), text_member(item, "path"),
         text_member(item, item.contains("location") ? "location" : "path"),
         static_cast<mode_t>(number_member(item, "before")), static_cast<mode_t>(number_member(item, "now")),
         static_cast<std::uint64_t>(number_member(item, "folded"))});
  }
  for (const Json& each : member(line, "repositories")) {
    Overview::Repository& repository = overview.repositories.emplace_back();
    repository.git_dir = text_member(each, "git_dir");
    repository.staged_differs = flag_member(each, "staged");
    const Strings refs = list_member(each, "refs");
    for (std::size_t i = 0; i + 2 < refs.size(); i += 3) repository.refs.push_back({refs[i], refs[i + 1], refs[i + 2]});
  }
  return overview;
}

}  // namespace

Overview Overview::of(const Baseline& baseline, const Changes& changes, Extent extent) {
  const std::string& workspace = baseline.record().info().workspace;
  Directories folded;
  std::map<std::string_view, std::size_t> counts;
  for (const Change& change : changes) {
    const std::string_view git_dir = git_dir_of(change.path);
    const bool comes_or_goes = change.kind == Kind::created || change.kind == Kind::deleted;
    if (git_dir == change.path && comes_or_goes && S_ISDIR(change.mode_before | change.mode_now))
      folded.emplace(git_dir);
    if (extent == Extent::whole || !git_dir.empty()) continue;
    const std::string_view top = top_directory(change.path, workspace);
    if (top != change.path && ++counts[top] == kMostInOneDirectory) folded.emplace(top);
  }

  Overview overview;
  std::map<std::string, std::size_t> counted;
  std::map<std::string_view, std::pair<Repository, std::set<std::string>>> repositories;
  for (const Change& change : changes) {
    const std::string_view git_dir = git_dir_of(change.path);
    const std::string_view name = change.path.substr(std::min(git_dir.size() + 1, change.path.size()));
    const bool is_own_work =
        name.empty() || name == "config" || name.starts_with("hooks/") || name.starts_with("info/e");
    if (!git_dir.empty() && !is_own_work && !folded.contains(git_dir)) {
      auto& [repository, names] = repositories[git_dir];
      repository.is_held = change.in_held_repository;
      if (name == "HEAD" || name == "index" || name == "packed-refs" || name.starts_with("refs/")) names.emplace(name);
      continue;
    }
    Item item{change.kind, std::string(change.path), std::string(change.location), change.mode_before, change.mode_now,
              0,           change.conflict};
    if (!folded.empty() && add_folded(overview.items, counted, folded, item)) continue;
    if (extent == Extent::bounded && overview.items.size() >= kMostItems) {
      ++overview.unlisted;
    } else {
      overview.items.push_back(std::move(item));
    }
  }
  for (auto& [git_dir, found] : repositories) {
    if (extent == Extent::bounded && overview.repositories.size() == kMostRepositories) break;
    found.first.git_dir = git_dir;
    describe(baseline, std::move(found.second), overview.repositories.emplace_back(std::move(found.first)));
  }
  return overview;
}

Overview Overview::of_turn(const RollbackRecord& record, std::size_t turn) {
  if (const auto place = record.turns().at(turn).overview)
    return overview_in(parse_object(record.file().line_at(*place)));
  const auto later = turn + 1 < record.turns().size() ? std::make_unique<Baseline>(record, turn + 1) : nullptr;
  const Baseline baseline(record, turn, later.get());
  return of(baseline, list_changes(baseline), Extent::bounded);
}

Json Overview::line() const {
  Json json{{"type", "overview"}, {"unlisted", unlisted}};
  for (const Item& item : items) {
    Json& each = json["items"].emplace_back(Json{
        {"kind", item.kind}, {"path", bytes_to_json(item.path)}, {"before", item.mode_before}, {"now", item.mode_now}});
    if (item.location != item.path) each["location"] = bytes_to_json(item.location);
    if (item.folded > 0) each["folded"] = item.folded;
  }
  for (const Repository& repository : repositories) {
    Json& each = json["repositories"].emplace_back(
        Json{{"git_dir", bytes_to_json(repository.git_dir)}, {"staged", repository.staged_differs}});
    for (const RefMove& ref : repository.refs) {
      for (const std::string& word : {ref.name, ref.before, ref.now}) each["refs"].push_back(bytes_to_json(word));
    }
  }
  return json;
}

bool Overview::has_work() const {
  return !items.empty() || std::ranges::any_of(repositories, [](const Repository& repository) {
    return repository.staged_differs || !repository.refs.empty();
  });
}

void Overview::fold(const Directories& directories) {
  if (directories.empty()) return;
  std::map<std::string, std::size_t> counted;
  for (Item& item : std::exchange(items, {})) {
    if (!add_folded(items, counted, directories, item)) items.push_back(std::move(item));
  }
}

}  // namespace cordon
