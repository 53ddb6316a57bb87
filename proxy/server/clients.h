#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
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
  std::string token;
  std::vector<Credential> credentials;  // one for each of the policy's routes
  std::shared_ptr<TrustStore> trust;    // null unless some host is inspected
  std::shared_ptr<CertificateAuthority> authority;
  NameBook names;
  std::atomic<bool> revoked = false;
  std::size_t connections = 0;  // on the loop's thread only

  KnownLogins known_logins;          // on the loop's thread only, once the client is added
  std::set<std::string> next_pages;  // what allowed replies have linked to; on the loop's thread only

  const NetworkPolicy& policy() const { return *current_; }  // good for as long as the client
  void set_policy(const NetworkPolicy& policy);
  const Credential& credential_for(const CredentialRoute& route) const;

  // The servers that a direct connection may have meant, best first. Empty if it is not the proxy's business.
  std::vector<HostPort> servers_behind(const IpEndpoint& destination) const;

 private:
  mutable std::mutex mutex_;
  std::list<NetworkPolicy> policies_;  // a request under way may hold an earlier one
  std::atomic<const NetworkPolicy*> current_ = nullptr;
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

  ClientPointer add(const std::string& name, const NetworkPolicy& policy);   // throws Error
  void replace_policy(Client& client, const NetworkPolicy& policy);          // throws Error
  std::shared_ptr<ShieldedLogin> login_with_store(const std::string& path);  // throws Error
  void revoke(const ClientPointer& client);
  Environment environment(const Client& client, std::uint16_t port) const;

  // These compare in constant time, and give null if nobody matches.
  ClientPointer by_token(std::string_view token) const;
  ClientPointer by_phantom_key(std::string_view service, const Strings& ids) const;

  void announce(std::uint16_t source_port, Announcement announcement);
  std::optional<Announcement> take_announcement(std::uint16_t source_port);

 private:
  void prepare_inspection(Client& client);
  void start_authority();
  Credential load_credential(const CredentialRoute& route, const NetworkPolicy& policy);
  std::shared_ptr<TrustStore> trust_store(const std::string& ca_file, const RouteOptions& options);

  const ProxyOptions& options_;

  mutable std::mutex mutex_;
  std::vector<ClientPointer> clients_;
  std::map<std::uint16_t, Announcement> announcements_;
  std::uint64_t last_id_ = 0;

  // A lock of its own, because a secret's helper may wait for a person.
  std::mutex loading_mutex_;
  std::map<std::string, std::shared_ptr<Key>> keys_;
  std::map<std::string, std::shared_ptr<ShieldedLogin>> logins_;
  std::map<std::string, std::shared_ptr<RateLimiter>> limiters_;
  std::map<std::string, std::shared_ptr<TrustStore>> trust_stores_;
  std::shared_ptr<CertificateAuthority> authority_;
  std::string user_certificates_;
};

}  // namespace cordon::proxy
