#include "policy/rules/ceiling.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "base/path.h"

namespace cordon {
namespace {

using Kind = Right::Kind;
using Objection = std::optional<std::string>;

// Each in the order of its enumerators.
constexpr auto kFeatureNames = std::to_array<std::string_view>(
    {"approvals", "live_grants", "bypass_protection", "env_credentials", "credential_commands", "git_push",
     "git_signing", "tool_config", "open_urls", "gpu", "other_logins", "git_fetch", "upstream_proxy"});
constexpr auto kKindNames = std::to_array<std::string_view>(
    {"mode", "tier", "unconfined", "waiver", "read", "write", "scratch", "socket", "host", "open_network", "open_port",
     "listen_port", "connect_port", "feature", "unrecorded", "signer"});

bool holds(const Strings& list, std::string_view value) {
  return std::ranges::find(list, value) != list.end();
}

Objection unless(bool allowed, std::string what) {
  return allowed ? std::nullopt : Objection(std::move(what));
}

bool listed(const std::optional<Strings>& limit, const std::string& value) {
  return !limit || holds(*limit, value);
}

bool covered(const std::vector<PathPattern>& patterns, const std::string& path) {
  return std::ranges::any_of(patterns, [&](const PathPattern& each) { return each.reach(path) == Reach::covered; });
}

bool covers_names(const HostPattern& outer, const HostPattern& inner) {
  using enum HostPattern::Kind;
  if (outer.kind == any || inner.kind == any) return outer.kind == any;
  if (inner.kind == exact) return outer.matches(inner.host);
  if (outer.kind != inner.kind) return false;
  if (inner.kind == block) return outer.prefix_bits <= inner.prefix_bits && outer.matches(inner.host);
  return outer.host == inner.host || outer.matches(inner.host);
}

bool covers(const HostPattern& outer, const HostPattern& inner) {
  return covers_names(outer, inner) && (outer.port == 0 || outer.port == inner.port);
}

bool covered(const std::vector<HostPattern>& patterns, const HostPattern& inner) {
  return std::ranges::any_of(patterns, [&](const HostPattern& outer) { return covers(outer, inner); });
}

// Two patterns are either nested or apart.
std::optional<HostPattern> common_part(const HostPattern& a, const HostPattern& b) {
  if (a.port != 0 && b.port != 0 && a.port != b.port) return std::nullopt;
  if (!covers_names(a, b) && !covers_names(b, a)) return std::nullopt;
  HostPattern part = covers_names(a, b) ? b : a;
  part.port = std::max(a.port, b.port);
  return part;
}

bool limits_hosts(const ManagedFile& file) {
  return !file.denied_hosts.empty() || (file.hosts && !covered(*file.hosts, {.kind = HostPattern::Kind::any}));
}

bool ports_within(const std::optional<PortSet>& limit, const std::string& range) {
  if (!limit) return true;
  const Strings ends = split(range, '-');
  const auto first = ends.empty() ? std::nullopt : parse_port(ends.front());
  const auto last = ends.empty() ? std::nullopt : parse_port(ends.back());
  if (!first || !last || *first > *last) return false;
  return std::distance(limit->lower_bound(*first), limit->upper_bound(*last)) == *last - *first + 1;
}

// A guarantee that one of the file's own rules rests on cannot be waived, whatever it lists.
bool rests_on(const ManagedFile& file, std::string_view guarantee) {
  const bool guards = !file.hidden.empty() || !file.protect.empty();
  if (guarantee == "hide" || guarantee == "read-fence") return !file.hidden.empty();
  if (guarantee == "protect") return guards;
  if (guarantee == "write-fence") return guards || file.writable;
  if (guarantee == "egress") return limits_hosts(file) || file.connect_ports || file.listen_ports;
  return guarantee == "sockets" && (file.sockets || file.open_ports);
}

bool needs_confinement(const ManagedFile& file) {
  return file.waivers || !file.forbidden.empty() || rests_on(file, "write-fence") || rests_on(file, "egress") ||
         rests_on(file, "sockets");
}

// A rule such as localhost:8080 opens a port of the host.
bool allows_host(const ManagedFile& file, const std::string& text) {
  const auto pattern = HostPattern::parse(text);
  if (!pattern) return !limits_hosts(file);
  if (pattern->port != 0 && pattern->host.is_local() && file.open_ports)
    return file.open_ports->contains(pattern->port) && !covered(file.denied_hosts, *pattern);
  return !covered(file.denied_hosts, *pattern) && (!file.hosts || covered(*file.hosts, *pattern));
}

bool keeps(const Strings& rules, const PathPattern& pattern) {
  return std::ranges::any_of(
      rules, [&](const std::string& rule) { return rule == pattern.text() || is_within(pattern.root(), rule); });
}

bool keeps(const Strings& rules, const HostPattern& pattern) {
  return std::ranges::any_of(rules, [&](const std::string& rule) {
    const auto parsed = HostPattern::parse(rule);
    return parsed && covers(*parsed, pattern);
  });
}

Objection unkept_rule(const ManagedFile& file, const SandboxRights& sandbox, const Right& right) {
  const bool writes = right.kind == Kind::write || right.kind == Kind::scratch;
  if (writes || right.kind == Kind::read) {
    for (const PathPattern& pattern : file.hidden) {
      if (pattern.reach(right.value) != Reach::none && !keeps(sandbox.hidden, pattern))
        return "access to " + pattern.text() + " through " + right.value;
    }
    for (const PathPattern& pattern : file.protect) {
      if (writes && pattern.reach(right.value) != Reach::none && !keeps(sandbox.protect, pattern) &&
          !keeps(sandbox.hidden, pattern))
        return "changing " + pattern.text() + " through " + right.value;
    }
  }
  const auto host = right.kind == Kind::host ? HostPattern::parse(right.value) : std::nullopt;
  for (const HostPattern& denied : file.denied_hosts) {
    const auto part = host ? common_part(*host, denied) : std::nullopt;
    if (part && !keeps(sandbox.denied_hosts, *part)) return "the host " + part->text();
  }
  return std::nullopt;
}

// A grant that a rule of the same sandbox takes back gives nothing that the ceiling denies.
ManagedFile without_denials(ManagedFile file) {
  file.hidden.clear();
  file.protect.clear();
  file.denied_hosts.clear();
  return file;
}

std::string with_origin(const std::string& what, const Right& right) {
  return right.origin.text().empty() ? what : fmt::format("{} ({})", what, right.origin.text());
}

}  // namespace

std::string_view feature_name(Feature feature) {
  return kFeatureNames.at(static_cast<std::size_t>(feature));
}

Strings feature_names() {
  return {kFeatureNames.begin(), kFeatureNames.end()};
}

Right Right::of(Feature feature, Origin from) {
  return {Kind::feature, std::string(feature_name(feature)), std::move(from)};
}

std::string Right::text() const {
  return std::string(kKindNames.at(static_cast<std::size_t>(kind))) + (value.empty() ? "" : " " + value);
}

std::optional<Right> Right::parse(std::string_view text) {
  const std::string_view name = text.substr(0, text.find(' '));
  const auto* found = std::ranges::find(kKindNames, name);
  if (found == kKindNames.end()) return std::nullopt;
  return Right{static_cast<Kind>(found - kKindNames.begin()),
               std::string(text.substr(std::min(text.size(), name.size() + 1)))};
}

std::optional<std::string> ManagedFile::objection(const Right& right) const {
  const std::string& value = right.value;
  switch (right.kind) {
    case Kind::mode:
      return unless(listed(modes, value), "the mode " + value);
    case Kind::tier:
      return unless(listed(tiers, value), "the tier " + value);
    case Kind::unconfined:
      return unless(!needs_confinement(*this), "a run with no sandbox");
    case Kind::waiver:
      return unless(listed(waivers, value) && !rests_on(*this, value), "a run without the guarantee " + value);
    case Kind::read:
      return unless(!covered(hidden, value), "reading " + value);
    case Kind::write:
    case Kind::scratch:
      return unless(!covered(hidden, value) && !covered(protect, value) &&
                        (right.kind == Kind::scratch || !writable || covered(*writable, value)),
                    "writing " + value);
    case Kind::socket:
      return unless(!covered(hidden, value) && (!sockets || covered(*sockets, value)), "the socket " + value);
    case Kind::host:
      return unless(allows_host(*this, value), value == "*" ? "every host" : "the host " + value);
    case Kind::open_network:
      // It gives up `egress`, and opens every port of the host's loopback.
      return unless(!rests_on(*this, "egress") && !open_ports, "an open network");
    case Kind::open_port:
      return unless(ports_within(open_ports, value), "the host's port " + value);
    case Kind::listen_port:
      return unless(ports_within(listen_ports, value), "listening on port " + value);
    case Kind::connect_port:
      return unless(connect_ports ? ports_within(connect_ports, value) : !limits_hosts(*this),
                    "direct connections to port " + value);
    case Kind::feature:
      return unless(!holds(forbidden, value), value);
    case Kind::unrecorded:
      return unless(!audit_required, "a run with no record");
    case Kind::signer:
      return unless(listed(signers, value), "the signing key " + value);
  }
  return "an unknown right";
}

Error ManagedFile::refusal(const std::string& cause) const {
  return {"managed-policy", fmt::format("{} does not allow {}", path, cause),
          (message.empty() ? "leave that out, or ask this machine's administrator" : message) +
              " (`cordon policy managed` shows the limits)"};
}

std::optional<Error> above_ceiling(const Ceiling* ceiling, const Right& right) {
  if (ceiling == nullptr) return std::nullopt;
  for (const ManagedFile& file : ceiling->files) {
    if (const Objection what = file.objection(right)) return file.refusal(with_origin(*what, right));
  }
  return std::nullopt;
}

std::vector<Error> breaches(const Ceiling& ceiling, const SandboxRights& sandbox) {
  std::vector<Error> found;
  for (const ManagedFile& file : ceiling.files) {
    const ManagedFile limits = without_denials(file);
    for (const Right& right : sandbox.granted) {
      const bool can_be_cut = right.kind == Kind::read || right.kind == Kind::write || right.kind == Kind::scratch ||
                              right.kind == Kind::host;
      Objection what = (can_be_cut ? limits : file).objection(right);
      if (!what) what = unkept_rule(file, sandbox, right);
      if (what) found.push_back(file.refusal(with_origin(*what, right)));
    }
  }
  return found;
}

std::vector<HostPattern> hosts_within(const Ceiling& ceiling, const HostPattern& pattern) {
  std::vector<HostPattern> parts{pattern};
  for (const ManagedFile& file : ceiling.files) {
    for (const HostPattern& part : std::exchange(parts, {})) {
      if (allows_host(file, part.text())) {
        parts.push_back(part);
        continue;
      }
      for (const HostPattern& limit : file.hosts.value_or(std::vector<HostPattern>{})) {
        const auto common = common_part(part, limit);
        // Naming a port would open the host's own services, which a wildcard never does.
        if (common && !common->host.is_local() && allows_host(file, common->text())) parts.push_back(*common);
      }
    }
  }
  return parts;
}

}  // namespace cordon
