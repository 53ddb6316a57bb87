#include "proxy/credentials/shielded_login.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/phantom.h"
#include "base/random.h"
#include "base/sha256.h"
#include "proxy/http/refusal.h"

namespace cordon::proxy {
namespace {

constexpr std::size_t kMostTokens = 256;
constexpr auto kTimeToLock = std::chrono::seconds(45);
constexpr auto kLockPause = std::chrono::milliseconds(20);
constexpr int kReadsOfTornStore = 10;

// tokens.refresh_token and claudeAiOauth.refreshToken both give "refreshtoken".
std::string kind_of(const std::string& path) {
  std::string kind = to_lower(path.substr(path.rfind('.') + 1));
  std::erase(kind, '_');
  return kind;
}

bool is_refresh_token(const std::string& path) {
  return contains(kind_of(path), "refresh");
}

}  // namespace

ShieldedLogin::ShieldedLogin(std::shared_ptr<const LoginProvider> provider, NetworkPolicy policy, const HostEnv& host,
                             bool has_other_key)
    : provider_(std::move(provider)), policy_(std::move(policy)), host_(host) {
  const auto store = read_store();
  may_log_in_ = !has_other_key && std::ranges::none_of(provider_->store_fields, [&](const std::string& field) {
    return store && !store->get(field).empty();
  });
}

std::optional<ShieldedLogin::Token> ShieldedLogin::find(std::string_view id) const {
  const std::lock_guard guard(mutex_);
  const auto found = tokens_.find(id);
  return found == tokens_.end() ? std::nullopt : std::optional(found->second);
}

bool ShieldedLogin::issued(std::string_view id) const {
  return find(id).has_value();
}

std::string ShieldedLogin::phantom_for_field(const std::string& field, std::string_view real) {
  const std::lock_guard guard(mutex_);
  auto found = std::ranges::find_if(tokens_, [&](const auto& entry) { return entry.second.field == field; });
  if (found == tokens_.end())
    found = tokens_.emplace(new_phantom_key(), Token{field, nullptr, is_refresh_token(field)}).first;
  return phantom_like(found->first, real);
}

std::string ShieldedLogin::phantom_for_new(const std::string& name, std::string_view real) {
  const std::lock_guard guard(mutex_);
  if (tokens_.size() >= kMostTokens) throw Error("secret-unavailable", "this run has been issued too many tokens", "");
  const Token token{"", sendable_secret(real, name), is_refresh_token(name)};
  return phantom_like(tokens_.emplace(new_phantom_key(), token).first->first, real);
}

std::string ShieldedLogin::field_for(const std::string& response_field) const {
  const auto found = std::ranges::find(provider_->store_fields, kind_of(response_field), kind_of);
  return found == provider_->store_fields.end() ? "" : *found;
}

std::string ShieldedLogin::value_of(const Token& token, const std::optional<TokenMessage>& store) const {
  if (token.value) return std::string(token.value->view());
  return store ? store->get(token.field) : "";
}

// An agent outside may be half-way through writing it in place.
std::optional<TokenMessage> ShieldedLogin::read_store() const {
  for (int round = 0; round < kReadsOfTornStore && !provider_->store.empty(); ++round) {
    auto content = try_read_file(provider_->store, kLargestTokenMessage);
    if (!content && errno == ENOENT) return std::nullopt;
    if (!content) throw_errno("secret-unavailable", "read " + provider_->store);
    if (auto store = TokenMessage::parse(Wiped(std::move(*content)).text, "")) return store;
    std::this_thread::sleep_for(kLockPause);
  }
  if (provider_->store.empty()) return std::nullopt;
  throw Error("secret-unavailable", provider_->store + " is not a JSON object", "log in again outside cordon");
}

// The temporary file's name is one that is hidden with the store.
void ShieldedLogin::write_store(const TokenMessage& store) const {
  const std::string& path = provider_->store;
  const std::string temporary = path + ".tmp." + random_hex(4);
  const Fd file = open_path(temporary, O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (file && write_all(file.get(), Wiped(store.text()).text) && ::fsync(file.get()) == 0 &&
      ::rename(temporary.c_str(), path.c_str()) == 0) {
    return;
  }
  const int error = errno;
  if (file) ::unlink(temporary.c_str());
  errno = error;
  throw_errno("secret-unavailable", "save the login in " + path);
}

// In cordon's state, where no sandbox can hold it.
Fd ShieldedLogin::lock(int kind) const {
  const std::string directory = host_.state_dir() + "/logins";
  make_directories(directory);
  Fd file =
      open_path(join_path(directory, sha256_hex(provider_->store).substr(0, 16) + ".lock"), O_RDWR | O_CREAT, 0600);
  for (const auto deadline = Clock::now() + kTimeToLock; !file || ::flock(file.get(), kind | LOCK_NB) != 0;) {
    if (!file || errno != EWOULDBLOCK || Clock::now() > deadline) throw_errno("secret-unavailable", "lock the login");
    std::this_thread::sleep_for(kLockPause);
  }
  return file;
}

std::string ShieldedLogin::access_phantom() {
  const auto store = read_store();
  const std::string field = field_for("access_token");
  return store && !store->get(field).empty() ? phantom_for_field(field, store->get(field)) : "";
}

Task<SecretPointer> ShieldedLogin::redeem(Loop& loop, std::string id) {
  const std::function<SecretPointer()> job = [this, id]() -> SecretPointer {
    const auto token = find(id);
    if (!token || token->refreshes) return nullptr;
    const Fd held = lock(LOCK_SH);
    return sendable_secret(Wiped(value_of(*token, read_store())).text, provider_->name);
  };
  co_return co_await worker_.run(loop, job);
}

Task<HttpReply> ShieldedLogin::exchange(Loop& loop, const TokenEndpoint& endpoint, HttpRequest request,
                                        TokenMessage message) {
  const std::function<HttpReply()> job = [this, &endpoint, request, message] {
    return exchange_now(endpoint, request, message);
  };
  co_return co_await worker_.run(loop, job);
}

// A refresh token works once. So the one that is sent is read under the lock, and its successor is stored under it.
HttpReply ShieldedLogin::exchange_now(const TokenEndpoint& endpoint, HttpRequest request, TokenMessage message) {
  std::map<std::string, Token> ours;
  for (const std::string& name : endpoint.request_fields) {
    if (const auto token = find(phantom_id(message.get(name)))) ours.emplace(name, *token);
  }
  const std::string grant = message.get("grant_type");
  const bool refreshes = grant == "refresh_token" && ours.contains("refresh_token");
  const bool derives = grant.ends_with(":token-exchange") && ours.contains("subject_token");
  if (!refreshes && !derives && !may_log_in_) {
    throw Refusal(kForbidden, Rule::other_login,
                  "this run began with a login, and cannot take another; log in outside cordon, then start it again");
  }
  const std::string refreshed_id(refreshes ? phantom_id(message.get("refresh_token")) : "");
  const Fd held = lock(LOCK_EX);
  HttpReply reply;
  std::vector<SecretPointer> sent;
  // The agent outside takes no lock of ours. If it has just used the token, its successor is in the store.
  for (int round = 0; round < 2 && reply.status / 100 != 2; ++round) {
    const auto store = read_store();
    for (const auto& [name, token] : ours)
      message.set(name, std::string(sent.emplace_back(std::make_shared<const Secret>(value_of(token, store)))->view()));
    std::string body = message.text();
    if (body == request.body) break;
    request.body = std::move(body);
    reply = ask_token_endpoint(request, policy_, host_);
  }
  wipe(request.body);
  if (reply.status / 100 == 2) capture(endpoint, refreshed_id, reply);
  Scrubber scrubber;
  for (const SecretPointer& secret : sent) scrubber.add(secret->view());
  scrubber.scrub_whole(reply.body);
  return reply;
}

void ShieldedLogin::capture(const TokenEndpoint& endpoint, const std::string& refreshed_id, HttpReply& reply) {
  auto answer = TokenMessage::parse(Wiped(std::move(reply.body)).text, reply.content_type);
  if (!answer) throw Refusal(kBadGateway, Rule::token_in_reply, "its reply could not be searched for tokens");
  const auto refreshed = find(refreshed_id);
  auto store = refreshed && !refreshed->field.empty() ? read_store() : std::nullopt;
  std::vector<SecretPointer> received;
  for (const std::string& name : endpoint.response_fields) {
    const Wiped real(answer->get(name));
    if (real.text.empty()) continue;
    received.push_back(std::make_shared<const Secret>(real.text));
    const std::string field = store ? field_for(name) : "";
    if (!field.empty()) store->set(field, real.text);
    answer->set(name, field.empty() ? phantom_for_new(name, real.text) : phantom_for_field(field, real.text));
  }
  if (store) write_store(*store);
  reply.body = answer->text();
  reply.content_type = answer->content_type();
  Scrubber scrubber;
  for (const SecretPointer& secret : received) scrubber.add(secret->view());
  scrubber.scrub_whole(reply.body);
}

std::optional<std::string> ShieldedLogin::view() {
  return worker_.submit<std::optional<std::string>>([this] { return view_now(); }).get();
}

std::optional<std::string> ShieldedLogin::view_now() {
  auto store = read_store();
  if (!store) return std::nullopt;
  for (const std::string& field : provider_->store_fields) {
    if (const Wiped real(store->get(field)); !real.text.empty()) store->set(field, phantom_for_field(field, real.text));
  }
  return store->text();
}

bool ShieldedLogin::save(std::string_view written) {
  auto message = TokenMessage::parse(written, "");
  if (message) worker_.submit<void>([&] { save_now(*message); }).get();
  return message.has_value();
}

void ShieldedLogin::save_now(TokenMessage written) {
  const Fd held = lock(LOCK_EX);
  const auto store = read_store();
  std::map<std::string, std::string> settled;
  for (const std::string& field : provider_->store_fields) {
    const std::string id(phantom_id(written.get(field)));
    const auto token = find(id);
    Wiped real(store ? store->get(field) : "");
    const bool is_new = token && token->value && token->refreshes == is_refresh_token(field);
    if (is_new && (may_log_in_ || real.text.empty())) {
      real.text = token->value->view();
      settled[id] = field;
    }
    if (real.text.empty()) {
      written.clear(field);
    } else {
      written.set(field, real.text);
    }
  }
  write_store(written);
  const std::lock_guard guard(mutex_);
  for (const auto& [id, field] : settled) tokens_[id] = {field, nullptr, is_refresh_token(field)};
}

}  // namespace cordon::proxy
