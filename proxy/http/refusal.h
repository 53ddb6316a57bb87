#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "policy/rules/verdict.h"

namespace cordon::proxy {

inline constexpr int kBadRequest = 400;
inline constexpr int kForbidden = 403;
inline constexpr int kBadGateway = 502;

// Ends a request or a tunnel. The connection records it, and tells the client if it still can.
class Refusal : public std::runtime_error {
 public:
  explicit Refusal(Verdict verdict, int status = kForbidden)
      : std::runtime_error(verdict.reason), verdict_(std::move(verdict)), status_(status) {}
  Refusal(int status, Rule rule, const std::string& reason)
      : std::runtime_error(reason), verdict_{.rule = rule, .reason = reason}, status_(status) {}

  const Verdict& verdict() const { return verdict_; }
  int status() const { return status_; }
  // The policy allowed it, and the upstream let it down.
  bool is_upstream_fault() const { return status_ == kBadGateway || status_ == 504; }

 private:
  Verdict verdict_;
  int status_;
};

}  // namespace cordon::proxy
