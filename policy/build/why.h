#pragma once

#include <optional>
#include <string>

#include "policy/rules/policy.h"

namespace cordon {

// What `cordon why` asks.
struct Question {
  std::string subject;  // "path", "host" or "command"
  std::string target;   // an absolute path, a host or URL, or a command's name
  std::string
      operation;  // for a path: read, write, readwrite or connect; for a host: the port; for a command: the caller
  Strings arguments;

  Strings to_fields() const;
  static std::optional<Question> from_fields(const Strings& fields);
};

struct Answer {
  std::string target;  // canonical
  Verdict verdict;

  Strings to_fields() const;
  static std::optional<Answer> from_fields(const Strings& fields);
};

// By the same verdict functions that enforce. Throws Error for a malformed question.
Answer answer_question(const Policy& policy, const Question& question);

}  // namespace cordon
