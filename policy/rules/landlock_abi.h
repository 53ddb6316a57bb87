#pragma once

namespace cordon::abi {

// The Landlock ABI that brought each right or scope.
inline constexpr int kRefer = 2;
inline constexpr int kTruncate = 3;
inline constexpr int kTcp = 4;
inline constexpr int kIoctlDev = 5;
inline constexpr int kScopes = 6;
inline constexpr int kResolveUnix = 9;
inline constexpr int kUdp = 10;

}  // namespace cordon::abi
