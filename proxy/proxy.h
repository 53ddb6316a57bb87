#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "audit/event.h"
#include "base/host_env.h"
#include "base/ip_address.h"
#include "base/subprocess.h"
#include "policy/rules/approval.h"
#include "policy/rules/network.h"
#include "proxy/limits.h"

namespace cordon {

struct ProxyOptions {
  HostEnv host;
  std::uint16_t port = 0;
  std::string public_dir;  // every sandbox reads it and none writes it: the CA bundle goes here
  Writable writable;       // for finding secret helpers
  EventSink* events = nullptr;
  // For the footer, with the client's name; the proxy records its own events. A failure was allowed, and not delivered.
  std::function<void(const std::string& client, const Denial&)> on_denial;
  std::function<void(const std::string& client, const Denial&)> on_failure;
  Approver approver;
  ProxyLimits limits;
  // For `cordon proxy`, whose clients are in no sandbox of ours and may be on another machine.
  bool standalone = false;
  IpAddress listen = IpAddress::v4(0x7f000001);
  Host advertised = Host::of(IpAddress::v4(0x7f000001));  // how its clients reach the proxy
};

// One sandbox's use of the proxy. Destroying it revokes its token and phantom keys. Thread-safe.
class ProxyClient {
 public:
  virtual ~ProxyClient() = default;

  // Proxy, CA, base-URL, phantom-key and resolver variables, to be set over the sandbox's own.
  virtual Environment environment() const = 0;

  // True for a DNS server's port and for the addresses that the DNS stub hands out.
  virtual bool diverts(const IpEndpoint& destination) const = 0;

  // Announces that 127.0.0.1:`source_port` is about to connect, meaning `destination`.
  // Returns the port of 127.0.0.1 that it should be connected to.
  virtual std::uint16_t expect(std::uint16_t source_port, const IpEndpoint& destination) = 0;

  // For a policy with the same routes, and other hosts or ports. Connections that it would refuse are closed.
  // Throws Error if it needs interception, and the sandbox was started without the CA.
  virtual void replace_policy(const NetworkPolicy& policy) = 0;
};

// Serves on 127.0.0.1 from threads of its own until it is destroyed. It outlives its clients.
class Proxy {
 public:
  static std::unique_ptr<Proxy> start(ProxyOptions options);
  virtual ~Proxy() = default;

  virtual std::uint16_t port() const = 0;

  // `name` is "session" or a tool's name. Throws Error if a credential cannot be loaded. Thread-safe.
  virtual std::unique_ptr<ProxyClient> add_client(const std::string& name, const NetworkPolicy& policy) = 0;

  // The store of a shielded login, with phantoms for its tokens. Empty if there is none. These throw Error.
  virtual std::optional<std::string> view_login(const std::string& store) = 0;
  // Takes what a sandbox wrote to that view. False if it is not whole yet.
  virtual bool save_login(const std::string& store, std::string_view written) = 0;
};

// The value behind env://, file://, op:// or a keyring name, for --env-credential-map. Throws Error.
std::string reveal_secret(const std::string& key, const HostEnv& host, const Writable& writable);

}  // namespace cordon
