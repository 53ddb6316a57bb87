#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "policy/rules/route_options.h"
#include "proxy/credentials/secret.h"
#include "proxy/credentials/worker.h"
#include "proxy/http_client.h"
#include "proxy/proxy.h"

namespace cordon::proxy {

using SecretPointer = std::shared_ptr<const Secret>;

struct FetchedKey {
  SecretPointer secret;
  Clock::duration life{};
};

// A real key: loaded at the start, or fetched at first need and again when it is old. Thread-safe.
class Key {
 public:
  explicit Key(SecretPointer fixed) : secret_(std::move(fixed)) {}
  explicit Key(std::function<FetchedKey()> fetch) : fetch_(std::move(fetch)), worker_(std::in_place) {}

  SecretPointer fixed() const { return fetch_ ? nullptr : secret_; }
  Task<SecretPointer> get(Loop& loop);  // throws Error
  void doubt();                         // the upstream has refused it

 private:
  SecretPointer if_fresh();
  SecretPointer renew();

  std::function<FetchedKey()> fetch_;
  std::mutex mutex_;
  SecretPointer secret_;
  std::exception_ptr failure_;
  Clock::time_point fetched_;
  Clock::time_point expires_;
  std::optional<Worker> worker_;
};

// These run outside the proxy's thread, and throw Error.
std::shared_ptr<Key> load_key(const CredentialRoute& route, const NetworkPolicy& policy, const ProxyOptions& options);
SecretPointer sendable_secret(std::string_view value, const std::string& name);
std::string run_key_command(const std::string& name, const KeyCommand& command, const HostEnv& host,
                            const Writable& writable);
// Waits for the reply. The policy's parent proxies and deny rules apply.
HttpReply ask_token_endpoint(HttpRequest request, NetworkPolicy policy, const HostEnv& host);

}  // namespace cordon::proxy
