#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cordon {

enum class Claim : std::uint8_t {
  use,   // of what the name refers to; any number of calls may share it
  name,  // making or removing the name
  move,  // renaming it, and with it all that lies beneath
  turn,  // not a path, but a word for something that one call at a time may work on
};

// Thrown by a claim: what the handler has looked at may be out of date, so it is run again from the top.
struct Restart {};

// The paths that one trapped call works on. They are resolved with no lock, and claimed before they are acted on, which
// keeps the run's other calls from changing what was checked. Calls on unrelated paths never wait for each other.
class PathClaims {
 public:
  struct Entry {
    std::string path;
    Claim kind;
  };

  PathClaims() = default;
  PathClaims(PathClaims&& other) noexcept;
  ~PathClaims() { release(); }

  // Before each run of a handler. What is held stays held, so a second run is seldom disturbed.
  void begin();
  // `path` is canonical. Throws Restart if it has changed since `begin`, or had to be waited for.
  void take(const std::string& path, Claim kind);
  void release();

 private:
  std::optional<std::uint64_t> changes_seen_;  // empty outside a handler
  std::vector<Entry> held_;
};

}  // namespace cordon
