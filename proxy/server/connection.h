#pragma once

#include <optional>
#include <string>

#include "proxy/http/refusal.h"
#include "proxy/server/clients.h"
#include "proxy/server/relay.h"
#include "proxy/upstream/upstream.h"

namespace cordon::proxy {

// What all connections share. Only `options` and `clients` may be touched from other threads.
struct Services {
  explicit Services(ProxyOptions its_options) : options(std::move(its_options)) {}

  ProxyOptions options;
  Loop loop;
  Clients clients{options};
  Upstreams upstreams{loop, options.limits};
  PipePool pipes;
  std::uint16_t port = 0;
  std::size_t strangers_recorded = 0;
  std::size_t held_bytes = 0;  // of request bodies that are being examined
};

// What a connection is asking for at the moment, as the record and the footer will name it.
struct Attempt {
  Operation operation;
  std::string target;  // host:port, a name, or a URL without its query
  std::optional<HostPort> server;
  std::string credential;
  std::string query;  // shown to a person who is asked, and never recorded
};

// One accepted connection, and the steps that every kind of request shares: decide, record, answer.
class Connection {
 public:
  Connection(Services& its_services, Fd fd) : services(its_services), stream(services.loop, std::move(fd)) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  Services& services;
  Stream stream;
  Attempt attempt;
  std::size_t requests = 0;               // that have been forwarded
  std::optional<HostPort> listed_server;  // the latest that it reached because the policy allowed it
  bool can_answer = true;                 // the client is waiting for an HTTP response, none of which has been sent

  const ClientPointer& client() const { return client_; }  // null until it has proved itself
  const NetworkPolicy& policy() const { return client_->policy(); }
  const ProxyLimits& limits() const { return services.options.limits; }
  void belongs_to(ClientPointer client);                         // throws Refusal if the client has too many
  bool is_within_share() const { return client_ && !surplus_; }  // to its place, when the proxy is full

  // These return an allowing verdict, after asking a person if the policy says so, or throw Refusal.
  Task<Verdict> admit_host(const HostPort& server);
  Task<Verdict> admit_request(const RequestVerdict& decided);

  void record_allowed(const Verdict& verdict, const Upstream* upstream = nullptr);
  void record_refused(const Refusal& refusal);
  Task<> answer(const Refusal& refusal, bool keep_open);

 private:
  Task<Verdict> ask(const Verdict& verdict, ApprovalKind kind, const ApprovalRoute& route);
  Event event(bool allowed, const Verdict& verdict) const;

  ClientPointer client_;
  bool surplus_ = false;  // refused as one too many, and only waiting to close
};

}  // namespace cordon::proxy
