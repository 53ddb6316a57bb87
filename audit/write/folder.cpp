#include "audit/write/folder.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace cordon {
namespace {

constexpr int kWrittenInFull = 5;
constexpr std::size_t kMostKinds = 256;
constexpr std::size_t kMostTextBytes = 16384;

// The events that a sandbox can repeat without end.
bool may_flood(const Event& event) {
  if (event.type() != "network") return event.type() == "denial";
  const auto* allowed = event.find<bool>("allowed");
  return allowed != nullptr && !*allowed;
}

std::size_t text_bytes(const Event& event) {
  std::size_t total = 0;
  for (const Event::Field& field : event.fields()) {
    if (const auto* text = std::get_if<std::string>(&field.value)) total += text->size();
    if (const auto* list = std::get_if<Strings>(&field.value)) total += join(*list, " ").size();
  }
  return total;
}

}  // namespace

bool Folder::Order::operator()(const Event& a, const Event& b) const {
  if (a.type() != b.type()) return a.type() < b.type();
  const auto whole = [](const Event::Field& field) { return std::tie(field.key, field.value); };
  return std::ranges::lexicographical_compare(a.fields(), b.fields(), {}, whole, whole);
}

bool Folder::absorb(const Event& event) {
  if (!may_flood(event) || text_bytes(event) > kMostTextBytes) return false;
  Event kind = event;
  kind.remove("pid");
  if (seen_.size() >= kMostKinds && !seen_.contains(kind)) return false;
  Tally& tally = seen_[std::move(kind)];
  if (tally.written < kWrittenInFull) {
    ++tally.written;
    return false;
  }
  ++tally.folded;
  return true;
}

std::vector<Event> Folder::drain() {
  std::vector<Event> events;
  std::erase_if(seen_, [](const auto& entry) { return entry.second.folded == 0; });
  for (auto& [kind, tally] : seen_) {
    events.emplace_back(kind).flag("folded", true).number("count", std::exchange(tally.folded, 0));
  }
  return events;
}

}  // namespace cordon
