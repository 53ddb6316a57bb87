#include "audit/run_order.h"

#include <algorithm>
#include <vector>

#include "audit/chain.h"
#include "audit/disk.h"
#include "base/file.h"

namespace cordon {
namespace {

constexpr const char* kOrderFile = "/run-order";

}  // namespace

void note_run_started(const std::string& state_dir, const std::string& id) {
  // The first newline ends whatever a power cut has left of the last line.
  write_all(open_path(state_dir + kOrderFile, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK, 0600).get(),
            "\n" + id + "\n");
}

Strings in_run_order(const std::string& state_dir, Strings ids) {
  std::ranges::sort(ids);
  std::vector<std::pair<std::size_t, std::string>> placed;
  for (std::string& id : ids) placed.emplace_back(0, std::move(id));
  const Fd file = open_stored(state_dir + kOrderFile);
  LineReader reader(file.get());
  std::size_t place = 0;
  while (const auto line = reader.next()) {
    const auto run = std::ranges::lower_bound(placed, *line, std::less<>(), &decltype(placed)::value_type::second);
    if (run != placed.end() && run->second == *line && run->first == 0) run->first = ++place;
  }
  for (std::size_t i = 1; i < placed.size(); ++i) {
    if (placed[i].first == 0) placed[i].first = placed[i - 1].first;
  }
  std::ranges::sort(placed);
  ids.clear();
  for (auto& run : placed) ids.push_back(std::move(run.second));
  return ids;
}

}  // namespace cordon
