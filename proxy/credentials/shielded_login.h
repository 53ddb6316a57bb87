#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "proxy/credentials/key.h"
#include "proxy/credentials/token_message.h"

namespace cordon::proxy {

// A subscription login whose tokens stay outside the sandbox. The agent's own store keeps the real ones, so the agent
// outside cordon, and every other run, has the same login. A phantom stands for a field of the store, whatever that
// holds at the moment. Thread-safe; its work is done in order, on a thread of its own.
class ShieldedLogin {
 public:
  // `has_other_key`: cordon holds another of the user's keys for the same hosts. Throws Error.
  ShieldedLogin(std::shared_ptr<const LoginProvider> provider, NetworkPolicy policy, const HostEnv& host,
                bool has_other_key);

  const LoginProvider& provider() const { return *provider_; }
  bool issued(std::string_view id) const;
  std::string access_phantom();  // empty if there is no login yet

  // The real token for a request to an API host; null if there is none. These throw Error and Refusal.
  Task<SecretPointer> redeem(Loop& loop, std::string id);
  // Sends a login or a refresh, stores the new tokens, and returns the reply with phantoms in it.
  Task<HttpReply> exchange(Loop& loop, const TokenEndpoint& endpoint, HttpRequest request, TokenMessage message);

  // The store as the sandbox sees it. Empty if there is none.
  std::optional<std::string> view();
  // Takes what the sandbox wrote as the store. It cannot remove or replace a token. False if it is not whole JSON.
  bool save(std::string_view written);

 private:
  struct Token {
    std::string field;    // of the store; empty until a new login has been saved
    SecretPointer value;  // until then
    bool refreshes = false;
  };

  std::optional<Token> find(std::string_view id) const;
  std::string phantom_for_field(const std::string& field, std::string_view real);
  std::string phantom_for_new(const std::string& name, std::string_view real);
  std::string field_for(const std::string& response_field) const;
  std::string value_of(const Token& token, const std::optional<TokenMessage>& store) const;
  std::optional<TokenMessage> read_store() const;
  void write_store(const TokenMessage& store) const;
  Fd lock(int kind) const;
  HttpReply exchange_now(const TokenEndpoint& endpoint, HttpRequest request, TokenMessage message);
  void capture(const TokenEndpoint& endpoint, const std::string& refreshed_id, HttpReply& reply);
  std::optional<std::string> view_now();
  void save_now(TokenMessage written);

  const std::shared_ptr<const LoginProvider> provider_;
  const NetworkPolicy policy_;
  const HostEnv& host_;
  bool may_log_in_ = false;
  mutable std::mutex mutex_;
  std::map<std::string, Token, std::less<>> tokens_;  // by the phantom's id
  Worker worker_;
};

}  // namespace cordon::proxy
