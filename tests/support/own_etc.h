#pragma once

#include <string>

#include "tests/support/world.h"

namespace cordon::test {

// A World whose process has an /etc of its own, in a mount namespace, and is root there. Its /etc/cordon starts out
// empty, and its password database gives every uid that the test uses the World's HOME.
class ManagedWorld : public World {
 public:
  ManagedWorld();

  std::string manage(const std::string& json, const std::string& name = "policy.json") const;
};

}  // namespace cordon::test
