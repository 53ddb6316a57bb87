#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "proxy/credentials/credential.h"
#include "proxy/dns/name_book.h"
#include "proxy/io/loop.h"
#include "proxy/proxy.h"

namespace cordon::proxy {

// One sandbox, as the proxy knows it.
struct Client {
  std::uint64_t id = 0;
  std::string name;
  NetworkPolicy policy;
  std::string token;
  std::vector<Credential> credentials;  // one for each of the policy's routes
  std::shared_ptr<TrustStore> trust;    // null unless some host is inspected
  std::shared_ptr<CertificateAuthority> authority;
  NameBook names;
  std::atomic<bool> revoked = false;
  std::size_t connections = 0;  // on the loop's thread only

  const Credential* credential_for(const CredentialRoute* route) const;

  // The servers that a direct connection may have meant, best first. Empty if it is not the proxy's business.
  std::vector<HostPort> servers_behind(const IpEndpoint& destination) const;
};

using ClientPointer = std::shared_ptr<Client>;

struct Announcement {
  ClientPointer client;
  IpEndpoint destination;
  Clock::time_point time;
};

// Who may use the proxy, and how each proves it. Thread-safe.
class Clients {
 public:
  explicit Clients(const ProxyOptions& options) : options_(options) {}

  ClientPointer add(const std::string& name, const NetworkPolicy& policy);  // throws Error
  void revoke(const ClientPointer& client);
  Environment environment(const Client& client, std::uint16_t port) const;

  // These compare in constant time, and give null if nobody matches.
  ClientPointer by_token(std::string_view token) const;
  ClientPointer by_phantom_key(std::string_view service, const Strings& keys) const;

  void announce(std::uint16_t source_port, Announcement announcement);
  std::optional<Announcement> take_announcement(std::uint16_t source_port);

 private:
  void prepare_inspection(Client& client);
  void start_authority();
  std::shared_ptr<const Secret> secret(const std::string& key);
  std::shared_ptr<TrustStore> trust_store(const std::string& ca_file);

  const ProxyOptions& options_;

  mutable std::mutex mutex_;
  std::vector<ClientPointer> clients_;
  std::map<std::uint16_t, Announcement> announcements_;
  std::uint64_t last_id_ = 0;

  // A lock of its own, because a secret's helper may wait for a person.
  std::mutex loading_mutex_;
  std::map<std::string, std::shared_ptr<const Secret>> secrets_;
  std::map<std::string, std::shared_ptr<TrustStore>> trust_stores_;
  std::shared_ptr<CertificateAuthority> authority_;
  std::string user_certificates_;
};

}  // namespace cordon::proxy
