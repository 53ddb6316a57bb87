#pragma once

#include <string>

#include "base/fd.h"
#include "supervisor/sessions/registry.h"

namespace cordon {

// Reads a detached run's log from its start, and follows it from one segment into the next.
class LogReader {
 public:
  LogReader(const SessionStore& store, const std::string& id);

  std::string more();

 private:
  std::string rest() const;

  std::string path_;
  Fd file_;
};

}  // namespace cordon
