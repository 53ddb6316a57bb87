#pragma once

#include <cstdint>
#include <string>

#include "policy/rules/operation.h"
#include "policy/rules/origin.h"
#include "policy/rules/rule.h"

namespace cordon {

// The narrowest flag that would allow what was refused.
struct Fix {
  // clang-format off
  enum class Flag : std::uint8_t {
    none, read, read_file, allow, allow_file, write, write_file, bypass_protection, mode, allow_unix_socket,
    allow_net, allow_domain, allow_endpoint, open_port, listen_port, git_push, env, scratch, allow_command,
  };
  // clang-format on

  using enum Flag;

  Flag flag = none;
  std::string value;

  explicit operator bool() const { return flag != none; }
  bool grants_reading() const { return flag == read || flag == read_file; }
  // As typed in a shell.
  std::string text() const;

  bool operator==(const Fix&) const = default;
};

enum class Decision : std::uint8_t { deny, approve, allow };

struct Verdict {
  bool allowed = false;
  Rule rule = Rule::not_granted;
  std::string reason;  // a short phrase for people
  Origin origin;
  Fix fix;
  bool approvable = false;
};

// Something that a sandbox tried and was refused.
struct Denial {
  Operation operation;
  std::string target;  // a path, or host:port
  Verdict verdict;
};

}  // namespace cordon
