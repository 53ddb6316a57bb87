#pragma once

#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "supervisor/sessions/allow_protocol.h"

namespace cordon {

inline nlohmann::ordered_json refusal_json(const RefusalText& refusal) {
  return {{"operation", bytes_to_json(refusal.operation)},
          {"target", bytes_to_json(refusal.target)},
          {"rule", refusal.rule},
          {"reason", bytes_to_json(refusal.reason)},
          {"origin", bytes_to_json(refusal.origin)},
          {"count", refusal.count},
          {"fix", refusal.fix},
          {"command", refusal.command}};
}

}  // namespace cordon
