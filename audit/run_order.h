#pragma once

#include <string>

#include "base/text.h"

// An id holds the time of its run's start, and the clock can step back. So the order is kept in a file of its own.
namespace cordon {

// A failure costs only the order.
void note_run_started(const std::string& state_dir, const std::string& id);

// Oldest first. An id that was never noted follows the one that its time follows.
Strings in_run_order(const std::string& state_dir, Strings ids);

}  // namespace cordon
