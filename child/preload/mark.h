#pragma once

namespace cordon {

// In openat's unused fifth argument, it says that a refusal needs no explaining. It is no secret and gives no right:
// the filter honours it only where Landlock alone answers rightly.
inline constexpr unsigned long kOpenMark = 0x636f72646f6e2121;

}  // namespace cordon
