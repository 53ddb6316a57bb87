#pragma once

#include <map>
#include <optional>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "audit/verify/verify.h"
#include "cli/flags/command.h"
#include "cli/flags/output_choice.h"

// The parts of `cordon audit` that serve a team: the collector, and the managed policy as a gate.
namespace cordon {

void define_audit_sync(Command& audit);

// These throw Error.
void export_otlp(const AuditStore& store, const std::string& id, const OutputChoice::Writer& write);

// `verify --require`. Without a file, everything meets it.
class Requirement {
 public:
  explicit Requirement(std::optional<std::string> path);

  // `events` holds the run's log, after a bundle's first line if it has one.
  void judge(const RunCheck& run, int events);
  bool is_met() const;
  void print() const;
  nlohmann::ordered_json json() const;

 private:
  Strings breaches_of(const RunCheck& run, int events) const;

  std::optional<std::string> path_;
  std::string text_;
  std::map<std::string, Strings> breaches_;  // by run
};

}  // namespace cordon
