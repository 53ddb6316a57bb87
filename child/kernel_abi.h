#pragma once

#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>

#include <cstdint>

#include "policy/rules/landlock_abi.h"

// Kernel interface that is newer than Linux 6.1's headers.
namespace cordon::abi {

inline constexpr std::uint64_t kFsTruncate = 1ULL << 14;
inline constexpr std::uint64_t kFsIoctlDev = 1ULL << 15;
inline constexpr std::uint64_t kFsResolveUnix = 1ULL << 16;
inline constexpr std::uint64_t kNetTcp = 1 | 2;  // bind, connect
inline constexpr std::uint64_t kNetUdp = 4 | 8;
inline constexpr std::uint64_t kScopeAbstractAndSignal = 1 | 2;

struct RulesetAttributes {
  std::uint64_t fs = 0;
  std::uint64_t net = 0;
  std::uint64_t scoped = 0;
};

// The first Landlock ABI that no kernel before 6.18 has.
inline constexpr int kAfterLinux618 = 8;

inline constexpr unsigned long kNotifySetFlags = SECCOMP_IOW(4, std::uint64_t);
inline constexpr unsigned long kNotifySyncWakeUp = 1;

// The same on every architecture.
inline constexpr int kFchmodat2 = 452;
// mseal. Later calls include setxattrat and file_setattr, which Landlock does not see.
inline constexpr unsigned kNewestKnownSyscall = 462;

}  // namespace cordon::abi
