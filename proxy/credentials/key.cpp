#include "proxy/credentials/key.h"

#include <algorithm>
#include <future>

#include "base/error.h"
#include "base/file.h"
#include "proxy/credentials/token_message.h"

namespace cordon::proxy {
namespace {

// So that neither failures nor an upstream's 401s let a sandbox run the source again and again.
constexpr auto kLeastInterval = std::chrono::seconds(1);
constexpr auto kTimeForToken = std::chrono::seconds(30);
constexpr auto kAwsKeyLife = std::chrono::minutes(5);
constexpr std::uint64_t kUsualTokenSeconds = 3600;
constexpr std::uint64_t kLongestTokenSeconds = 86400;
constexpr std::size_t kLargestAwsFile = std::size_t{1} << 20;

[[noreturn]] void refuse(const std::string& key, const std::string& fault, const std::string& remedy) {
  throw Error("secret-unavailable", "cannot load the secret " + key + ": " + fault, remedy);
}

SecretPointer load_fixed(const CredentialRoute& route, const ProxyOptions& options) {
  const auto load = [&](const std::string& key) {
    return sendable_secret(Wiped(reveal_secret(key, options.host, options.writable)).text, key);
  };
  try {
    return load(route.key);
  } catch (const Error& first) {
    if (options_of(route).other_key.empty()) throw;
    try {
      return load(options_of(route).other_key);
    } catch (const Error&) {
      throw Error(first);
    }
  }
}

std::function<FetchedKey()> client_credentials(const CredentialRoute& route, const NetworkPolicy& policy,
                                               const ProxyOptions& options) {
  const ClientCredentials& client = *options_of(route).client_credentials;
  const auto value = [&](const std::string& text) {
    return contains(text, "://") ? reveal_secret(text, options.host, options.writable) : text;
  };
  const Wiped form("grant_type=client_credentials&client_id=" + percent_encode(value(client.client_id)) +
                   "&client_secret=" + percent_encode(value(client.client_secret)) +
                   (client.scope.empty() ? "" : "&scope=" + percent_encode(client.scope)));
  return [body = std::make_shared<const Secret>(form.text), url = client.token_url, name = route.key, policy,
          &options] {
    HttpRequest request{.url = url, .fields = {{"Content-Type", kFormType}}, .body = std::string(body->view())};
    const HttpReply reply = ask_token_endpoint(std::move(request), policy, options.host);
    const auto message = reply.status == 200 ? TokenMessage::parse(reply.body, "") : std::nullopt;
    if (!message || message->get("access_token").empty()) {
      refuse(name,
             url.authority() + (reply.failure.empty() ? " gave no token, with status " + std::to_string(reply.status)
                                                      : " failed: " + reply.failure),
             "check token_url, client_id and client_secret");
    }
    const std::chrono::milliseconds life = std::chrono::seconds(
        std::min(parse_unsigned(message->get("expires_in")).value_or(kUsualTokenSeconds), kLongestTokenSeconds));
    return FetchedKey{sendable_secret(message->get("access_token"), name), life * 9 / 10};
  };
}

SecretPointer aws_key(const std::string& id, const std::string& secret, const std::string& token) {
  return sendable_secret(Wiped(id + " " + secret + " " + token).text, "of AWS");
}

// In the order of AWS's own clients. Its command line tool knows single sign-on and roles.
FetchedKey fetch_aws_key(const std::string& named_profile, const ProxyOptions& options) {
  const HostEnv& host = options.host;
  if (named_profile.empty() && !host.get("AWS_ACCESS_KEY_ID").empty()) {
    return {aws_key(host.get("AWS_ACCESS_KEY_ID"), host.get("AWS_SECRET_ACCESS_KEY"), host.get("AWS_SESSION_TOKEN")),
            kAwsKeyLife};
  }
  const std::string profile = named_profile.empty() ? host.get("AWS_PROFILE") : named_profile;
  const std::string file = host.get("AWS_SHARED_CREDENTIALS_FILE");
  const Wiped text(
      try_read_file(host.locate(file.empty() ? "~/.aws/credentials" : file), kLargestAwsFile).value_or(""));
  const auto stored = [&](const char* name) {
    return aws_file_value(text.text, profile.empty() ? "default" : profile, name);
  };
  if (const std::string id = stored("aws_access_key_id"); !id.empty())
    return {aws_key(id, stored("aws_secret_access_key"), stored("aws_session_token")), kAwsKeyLife};
  KeyCommand command{{"aws", "configure", "export-credentials", "--format", "process"}, kTimeForToken};
  if (!profile.empty()) command.argv.push_back("--profile=" + profile);
  const auto exported = TokenMessage::parse(Wiped(run_key_command("of AWS", command, host, options.writable)).text, "");
  if (!exported || exported->get("AccessKeyId").empty())
    refuse("of AWS", "`aws` printed no key", "run `aws sso login`");
  return {aws_key(exported->get("AccessKeyId"), exported->get("SecretAccessKey"), exported->get("SessionToken")),
          kAwsKeyLife};
}

std::function<FetchedKey()> fetcher(const CredentialRoute& route, const NetworkPolicy& policy,
                                    const ProxyOptions& options) {
  const RouteOptions& source = options_of(route);
  if (route.fetch) {
    return [fetch = route.fetch, name = route.key, life = route.key_life] {
      return FetchedKey{sendable_secret(Wiped(fetch()).text, name), life};
    };
  }
  if (source.command) {
    return [command = *source.command, name = route.key, &options] {
      const Wiped value(run_key_command(name, command, options.host, options.writable));
      return FetchedKey{sendable_secret(value.text, name), command.life};
    };
  }
  if (source.aws) return [profile = source.aws->profile, &options] { return fetch_aws_key(profile, options); };
  return source.client_credentials ? client_credentials(route, policy, options) : nullptr;
}

}  // namespace

SecretPointer Key::if_fresh() {
  const std::lock_guard lock(mutex_);
  if (Clock::now() >= expires_) return nullptr;
  if (failure_) std::rethrow_exception(failure_);
  return secret_;
}

SecretPointer Key::renew() {
  if (SecretPointer fresh = if_fresh()) return fresh;
  FetchedKey fetched;
  std::exception_ptr failure;
  try {
    fetched = fetch_();
  } catch (const Error&) {
    failure = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  fetched_ = Clock::now();
  expires_ = fetched_ + std::max<Clock::duration>(fetched.life, kLeastInterval);
  failure_ = failure;
  if (failure) std::rethrow_exception(failure);
  return secret_ = fetched.secret;
}

Task<SecretPointer> Key::get(Loop& loop) {
  if (!worker_) co_return secret_;
  if (SecretPointer fresh = if_fresh()) co_return fresh;
  const std::function<SecretPointer()> job = [this] { return renew(); };
  co_return co_await worker_->run(loop, job);
}

void Key::doubt() {
  const std::lock_guard lock(mutex_);
  expires_ = std::min(expires_, fetched_ + kLeastInterval);
}

std::shared_ptr<Key> load_key(const CredentialRoute& route, const NetworkPolicy& policy, const ProxyOptions& options) {
  if (auto fetch = fetcher(route, policy, options)) return std::make_shared<Key>(std::move(fetch));
  return route.key.empty() ? nullptr : std::make_shared<Key>(load_fixed(route, options));
}

SecretPointer sendable_secret(std::string_view value, const std::string& name) {
  const std::string_view key = trim(value);
  if (std::ranges::any_of(key, [](unsigned char c) { return c < ' ' || c == 0x7f; })) {
    throw Error("secret-unavailable", "the secret " + name + " holds a line break or a control character",
                "store the key alone, on one line");
  }
  return std::make_shared<const Secret>(key);
}

HttpReply ask_token_endpoint(HttpRequest request, NetworkPolicy policy, const HostEnv& host) {
  policy.routes = {{.upstream = request.url}};  // which opens its port, if it is on loopback
  if (const Verdict verdict = host_verdict(policy, request.url.server); !verdict.allowed)
    return {.failure = verdict.reason};
  request.deadline = SteadyClock::now() + kTimeForToken;
  std::promise<HttpReply> reply;
  std::future<HttpReply> answered = reply.get_future();
  const auto client = HttpClient::start(policy, host);
  client->send(request, [&reply](HttpReply answer) { reply.set_value(std::move(answer)); });
  wipe(request.body);
  return answered.get();
}

}  // namespace cordon::proxy
