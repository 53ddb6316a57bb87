#pragma once

#include <list>
#include <string>

#include "policy/rules/network.h"
#include "proxy/dns/resolver.h"
#include "proxy/http/http.h"
#include "proxy/http_client.h"
#include "proxy/io/stream.h"
#include "proxy/limits.h"

namespace cordon::proxy {

struct UpstreamRequest {
  const NetworkPolicy* policy = nullptr;
  std::uint64_t client = 0;  // an idle connection is kept for the same client alone
  HostPort server;
  bool plain_http = false;      // a parent proxy is sent the requests themselves, not a CONNECT
  TrustStore* trust = nullptr;  // set for TLS
};

struct Upstream {
  StreamPointer stream;
  IpAddress address;                    // the one that was dialled
  const ParentProxy* parent = nullptr;  // set if that is a parent proxy's
  bool reused = false;
};

// Resolves, checks and dials, and keeps idle HTTP connections for their client's next request.
class Upstreams {
 public:
  Upstreams(Loop& loop, const ProxyLimits& limits) : loop_(loop), limits_(limits), resolver_(loop) {}

  // These throw Refusal.
  Task<Upstream> connect(const UpstreamRequest& request);
  Task<Upstream> reuse_or_connect(const UpstreamRequest& request);
  // One whole request and reply, on a new connection. Also throws std::runtime_error.
  Task<HttpReply> ask(const UpstreamRequest& route, const HttpRequest& request);

  void keep(const UpstreamRequest& request, Upstream upstream);
  void close_stale();

 private:
  struct Idle {
    std::string key;
    Upstream upstream;
  };

  Task<Upstream> open(const UpstreamRequest& request);
  Task<> tunnel_through_parent(Upstream& upstream, const HostPort& server);

  Loop& loop_;
  const ProxyLimits& limits_;
  Resolver resolver_;
  std::list<Idle> idle_;  // newest first
};

// False if the stream ends first.
Task<bool> read_head(Stream& stream, HttpReader& reader);

[[noreturn]] void refuse_http2_upstream();
[[noreturn]] void refuse_for_parent(const ParentProxy& parent, int status);

}  // namespace cordon::proxy
