#include "cli/output/activity_words.h"

#include <algorithm>
#include <array>
#include <functional>
#include <iterator>

#include <fmt/format.h>

#include "base/path.h"
#include "policy/rules/gravity.h"

namespace cordon {
namespace {

constexpr std::size_t kMostNamed = 8;

std::string some_of(Strings names) {
  if (names.size() > kMostNamed) {
    const std::size_t more = names.size() - kMostNamed;
    names.resize(kMostNamed);
    names.push_back(fmt::format("{} more", more));
  }
  return join(names, ", ");
}

}  // namespace

std::vector<TallyRow> rows_by_gravity(const Tally& tally) {
  std::vector<TallyRow> rows;
  std::ranges::copy_if(tally.rows, std::back_inserter(rows), [](const auto& row) { return !row.second.routine; });
  sort_by_gravity(rows, [](const TallyRow& row) { return std::pair(gravity_of(row.second.note), row.second.kind); });
  return rows;
}

std::string routine_line(const Tally& tally) {
  const auto count = std::ranges::count_if(tally.rows, [](const auto& row) { return row.second.routine; });
  return count == 0 ? "" : counted(static_cast<std::uint64_t>(count), "routine probe") + ", which programs do without";
}

std::string fold_line(const Activity::Fold& fold, const HostEnv& host) {
  constexpr std::array kWords{"of the agent's own state", "in .git", "in ignored directories", "that came and went",
                              "more than can be sorted"};
  Strings places;
  for (const std::string& place : fold.places)
    places.push_back(is_within(place, host.home) ? "~" + place.substr(host.home.size()) : place);
  return counted(fold.count, "path") + " " + kWords.at(static_cast<std::size_t>(fold.kind)) +
         (places.empty() ? "" : ": " + some_of(std::move(places)));
}

std::string programs_line(const Tally& programs) {
  std::vector<TallyRow> rows(programs.rows.begin(), programs.rows.end());
  std::ranges::stable_sort(rows, std::greater(), [](const TallyRow& row) { return row.second.count; });
  Strings names;
  for (const auto& [name, row] : rows) names.push_back(row.count > 1 ? fmt::format("{} x{}", name, row.count) : name);
  return rows.empty() ? ""
                      : counted(programs.total, "program") + " started along the way: " + some_of(std::move(names));
}

std::string project_path(const std::string& path, const RunSummary& run) {
  if (!is_within(path, run.workspace)) return path;
  return path == run.workspace ? "." : path.substr(run.workspace.size() + (run.workspace == "/" ? 0 : 1));
}

}  // namespace cordon
