#pragma once

#include <map>
#include <vector>

#include "audit/event.h"

namespace cordon {

// Counts the repeats of an event in place of writing each one.
class Folder {
 public:
  // True if `event` was counted and is not to be written.
  bool absorb(const Event& event);

  // One event for each count. An event that has stopped repeating is forgotten.
  std::vector<Event> drain();

 private:
  struct Order {
    bool operator()(const Event& a, const Event& b) const;
  };
  struct Tally {
    int written = 0;
    std::int64_t folded = 0;
  };

  std::map<Event, Tally, Order> seen_;
};

}  // namespace cordon
