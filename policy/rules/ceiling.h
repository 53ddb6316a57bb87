#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "policy/rules/host.h"
#include "policy/rules/origin.h"
#include "policy/rules/path_pattern.h"

// The administrator's ceiling, and the one check of a right against it.
namespace cordon {

// What a managed policy can forbid by name.
enum class Feature : std::uint8_t {
  approvals,
  live_grants,
  bypass_protection,
  env_credentials,
  credential_commands,
  git_push,
  git_signing,
  tool_config,
  open_urls,
  gpu,
  other_logins,
  git_fetch,
  upstream_proxy,
};

std::string_view feature_name(Feature feature);
Strings feature_names();

struct Right {
  enum class Kind : std::uint8_t {
    mode,
    tier,
    unconfined,
    waiver,
    read,     // a canonical path, and all beneath it
    write,    // the same
    scratch,  // writing a temp directory or cache that every run has
    socket,
    host,          // a HostPattern's text
    open_network,  // every host, with nothing in between
    open_port,     // PORT or FIRST-LAST, like the next two
    listen_port,
    connect_port,
    feature,
    unrecorded,
    signer,  // a key's id
  };

  Kind kind = Kind::read;
  std::string value;
  Origin origin;

  static Right of(Feature feature, Origin from = {});
  // "write /srv/data": the form in the record.
  std::string text() const;
  static std::optional<Right> parse(std::string_view text);
};

using PortSet = std::set<std::uint16_t>;

// One file of the managed policy. A limit that is unset allows everything.
struct ManagedFile {
  std::string path;
  std::string sha256;
  std::string message;
  std::string rules_json;  // for people to read
  std::optional<Strings> modes;
  std::optional<Strings> tiers;
  std::optional<Strings> waivers;
  std::vector<PathPattern> hidden;
  std::vector<PathPattern> protect;
  std::optional<std::vector<PathPattern>> writable;
  std::optional<std::vector<PathPattern>> sockets;
  std::optional<std::vector<HostPattern>> hosts;
  std::vector<HostPattern> denied_hosts;
  std::optional<PortSet> open_ports;
  std::optional<PortSet> listen_ports;
  std::optional<PortSet> connect_ports;
  Strings forbidden;  // features
  bool audit_required = false;
  std::optional<Strings> signers;
  std::optional<std::string> sign_key;

  // Why this file does not allow the right. A path or host that only overlaps a denied one passes: see breaches().
  std::optional<std::string> objection(const Right& right) const;
  Error refusal(const std::string& cause) const;
};

struct OtlpSettings;

// A right must pass every file.
struct Ceiling {
  std::vector<ManagedFile> files;
  std::string home;  // what ~ stood for
  std::string user;
  std::vector<Sourced> hide;  // the rules to add, with their symlinks unresolved
  std::vector<Sourced> protect;
  std::optional<std::string> sign_key;  // absolute
  std::shared_ptr<const OtlpSettings> otlp;
};

// The refusal, which names the file and the administrator's message. `ceiling` is null where there is none.
std::optional<Error> above_ceiling(const Ceiling* ceiling, const Right& right);

// All that one sandbox may do, and the rules that cut into that.
struct SandboxRights {
  std::string name;
  std::vector<Right> granted;
  Strings hidden;  // patterns that have no exception
  Strings protect;
  Strings denied_hosts;
};

// Each right above the ceiling, and each always-denied path or host that a right reaches and no rule keeps.
std::vector<Error> breaches(const Ceiling& ceiling, const SandboxRights& sandbox);

// The parts of `pattern` that the ceiling's lists of hosts allow.
std::vector<HostPattern> hosts_within(const Ceiling& ceiling, const HostPattern& pattern);

}  // namespace cordon
