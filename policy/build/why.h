#pragma once

#include <optional>
#include <string>

#include "policy/rules/policy.h"

namespace cordon {

// What `cordon why` asks.
struct Question {
  enum class Subject : std::uint8_t { path, socket, host, command };

  Subject subject = Subject::path;
  std::string target;            // an absolute path, a host or URL, or a command's name
  Access access = Access::read;  // of a path
  std::uint16_t port = 0;        // of a host that is no URL
  std::string caller;            // of a command; empty for the sandbox that is asked about
  Strings arguments;             // of a command; for a URL, the method

  // `detail` is a path's operation, a host's port or a command's caller. Empty if it is none.
  static std::optional<Question> parse(Subject about, std::string name, const std::string& detail, Strings words = {});
  std::string operation_name() const;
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

// Looks at the disk only to choose the narrowest flag.
Verdict file_verdict(const FilePolicy& files, const std::string& path, Access access);

// By the same verdict functions that enforce. Throws Error for a malformed question.
Answer answer_question(const Policy& policy, const Question& question);

}  // namespace cordon
