#pragma once

#include <optional>
#include <string>

#include "policy/rules/policy.h"

namespace cordon {

// What `cordon why` asks.
struct Question {
  enum class Subject : std::uint8_t { path, host, command };

  Subject subject = Subject::path;
  std::string target;  // an absolute path, a host or URL, or a command's name
  std::string
      operation;  // for a path: read, write, readwrite or connect; for a host: the port; for a command: the caller
  Strings arguments;

  Strings to_fields() const;
  static std::optional<Question> from_fields(const Strings& fields);
};

struct Answer {
  std::string target;  // canonical
  Verdict verdict;
};

// An answer in words, as it is printed and as it crosses the request channel.
struct AnswerText {
  std::string target;
  bool allowed = false;
  std::string rule;
  std::string reason;
  std::string origin;
  std::string fix;

  static AnswerText of(const Answer& answer);
  Strings to_fields() const;
  static std::optional<AnswerText> from_fields(const Strings& fields);
};

// By the same verdict functions that enforce. Throws Error for a malformed question.
Answer answer_question(const Policy& policy, const Question& question);

}  // namespace cordon
