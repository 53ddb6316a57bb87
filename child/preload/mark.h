#pragma once

namespace cordon {

// In openat's unused fifth argument, it says that a refusal needs no explaining. It is no secret and gives no right:
// the filter honours it only where Landlock alone answers rightly.
inline constexpr unsigned long kOpenMark = 0x636f72646f6e2121;

// Where the mark is not honoured, the supervisor refuses a marked open with this in place of EACCES, so that the
// library does not make it a second time. The kernel uses no such errno.
inline constexpr int kRefusalSeen = 4013;

}  // namespace cordon
