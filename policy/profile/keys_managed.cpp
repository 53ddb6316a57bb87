#include "policy/profile/keys_managed.h"

namespace cordon {

const Shape& managed_shape() {
  return keys::kObject<keys::kManagedKeys>;
}

}  // namespace cordon
