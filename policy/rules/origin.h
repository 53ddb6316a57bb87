#pragma once

#include <cstdint>
#include <string>

namespace cordon {

// Where a setting or a rule came from.
struct Origin {
  enum class Kind : std::uint8_t {
    cordon,  // its own doing; `name` says what for
    flag,
    variable,
    config,
    profile,
    group,
    network_profile,
    tool,
    saved_approval,
    live_grant,
    managed,  // `name` is the file
  };

  Kind kind = Kind::cordon;
  std::string name;

  static Origin own(std::string purpose) { return {Kind::cordon, std::move(purpose)}; }
  static Origin flag(std::string spelling) { return {Kind::flag, std::move(spelling)}; }

  bool is_flag() const { return kind == Kind::flag; }
  // As people and the record see it: "--read", "profile claude". Empty if nothing is named.
  std::string text() const;

  bool operator==(const Origin&) const = default;
};

struct Sourced {
  std::string value;
  Origin origin;
};

}  // namespace cordon
