#pragma once

#include <functional>
#include <optional>
#include <string>

namespace cordon {

struct ApprovalAnswer;
struct PendingApproval;

// The words of a prompt, which are the command line's business.
struct PromptWords {
  std::function<std::string(const PendingApproval&)> question;
  std::string invitation;
  std::function<std::string(const ApprovalAnswer&)> outcome;
  // For a run with no terminal to ask on.
  std::function<void(const PendingApproval&)> announce;
};

struct ControlOptions {
  std::string name;
  bool detached = false;
  std::string workspace;  // under which approvals are saved
  std::optional<PromptWords> words;
};

}  // namespace cordon
