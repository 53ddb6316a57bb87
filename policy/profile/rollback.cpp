#include "policy/profile/rollback.h"

#include "base/quantity.h"

namespace cordon {

void read_rollback(const Node& rules, RollbackRules& rollback) {
  const Node& node = rules["rollback"];
  rollback.enabled = node["enabled"].is_true();
  for (const Node& item : node["exclude_patterns"].items) rollback.exclude_patterns.push_back(item.text);
  for (const Node& item : node["exclude_globs"].items) rollback.exclude_globs.push_back(item.text);
  for (const char* key : {"allow", "allow_file", "write", "write_file"}) {
    for (const Node& item : rules["filesystem"][key].items) {
      if (item.source->built_in) rollback.state_paths.push_back(item.text);
    }
  }
  if (const Node& size = node["max_size"]) {
    rollback.max_bytes = parse_size(size.text);
    if (!rollback.max_bytes) throw size.error("rollback.max_size is not a size", "write it like 500M or 5G");
  }
  if (const Node& age = node["max_age"]) {
    rollback.max_age_seconds = parse_age(age.text).value_or(std::chrono::seconds(0)).count();
    if (rollback.max_age_seconds == 0) throw age.error("rollback.max_age is not an age", "write it like 12h or 30d");
  }
}

}  // namespace cordon
