#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/host_env.h"
#include "base/subprocess.h"
#include "policy/rules/policy.h"

// The flags that `cordon allow` takes, and what each does to the policy of a run that is going on.
namespace cordon {

enum class Feature : std::uint8_t;
struct Settings;

// One of `cordon run`'s flags, with its value.
using LiveGrant = Fix;
using LiveGrants = std::vector<LiveGrant>;

// The run that a grant is meant for.
struct GrantContext {
  const Policy& policy;  // as it is now
  const HostEnv& host;
  Writable writable;  // by any sandbox of the run, now or earlier
};

struct LiveFlag {
  Fix::Flag flag;
  const char* short_name;  // "-r," or nothing
  const char* value_name;  // empty if it takes none
  const char* help;
  bool is_path = false;
  // Checks a value against the disk, and spells it as it is kept. Throws Error.
  LiveGrants (*settle)(const GrantContext&, const LiveGrant&) = nullptr;
  // These two take a settled grant. Without `widen` the flag needs a restart, and without `load` it cannot be saved.
  void (*widen)(Policy&, const HostEnv&, const LiveGrant&) = nullptr;
  void (*load)(Settings&, const LiveGrant&, const Origin&) = nullptr;

  std::string name() const { return Fix{flag}.text(); }
};

std::span<const LiveFlag> live_flags();
// Null if `cordon allow` has no such flag.
const LiveFlag* find_live_flag(Fix::Flag flag);
const LiveFlag* find_live_flag(std::string_view name);

std::string flags_text(const LiveGrants& grants);

// What the user typed, with absolute paths, as it is kept. Throws Error for what could not be granted.
LiveGrants settle_grants(const GrantContext& context, const LiveGrants& typed);

// Every right that arrives while a run goes on passes through here, whichever `way` it comes. Throws Error.
void require_within_ceiling(const Policy& policy, Feature way, const LiveGrant& grant);
// What the ceiling was asked, for the record.
Strings right_texts(const LiveGrant& grant);

// Why a settled grant can have no effect on this run. Empty if it can.
std::string why_restart(const Policy& policy, const LiveGrant& grant);
// What part of it has none, in a clause. Empty if all has.
std::string missing_part(const Policy& policy, const LiveGrant& grant);

// A copy of `policy` with settled grants added. It resolves no path again.
Policy widen_policy(const Policy& policy, const HostEnv& host, const LiveGrants& grants);

// What a file flag gives. `none` for any other flag.
Access access_of(const LiveGrant& grant);

}  // namespace cordon
