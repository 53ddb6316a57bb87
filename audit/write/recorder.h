#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "audit/event.h"
#include "audit/store.h"

namespace cordon {

struct RunDescription {
  std::string id;
  std::string state_dir;
  std::optional<std::string> signing_key_file;
  std::optional<std::string> session_label;  // --session-id
  Strings argv;
  std::string executable;  // canonical
  std::string cwd;
  std::string workspace;
  std::string policy_json;  // the resolved policy, with its guarantees, waivers and the kernel's ABI
  // Called once, on any thread, if the record can no longer be written. The run must then stop.
  std::function<void(const std::string& cause)> on_failure;
};

// The record of one run.
class Recorder : public EventSink {
 public:
  // Writes the start and policy events. Throws Error if the record cannot be written.
  static std::unique_ptr<Recorder> start(RunDescription run);

  // Writes the end event, signs the run and enters it in the ledger. Never throws: trouble comes back as warnings.
  virtual Strings finish(int exit_status) = 0;
};

}  // namespace cordon
