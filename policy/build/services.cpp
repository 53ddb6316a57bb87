#include "policy/build/services.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/file.h"
#include "policy/rules/route_options.h"

namespace cordon {
namespace {

// Lists are separated by spaces.
struct Service {
  std::string_view name;
  std::string_view upstreams;      // which take the key in the same way; the base URL leads to the first
  std::string_view url_variables;  // move it, as NAME_BASE_URL does
  bool is_model = true;
  std::string_view implied_prefix;
  std::string_view refresh_urls;  // where its subscriptions' tokens are renewed
};

constexpr auto kServices = std::to_array<Service>({
    {"anthropic", "https://api.anthropic.com", "", true, "/v1",
     "https://platform.claude.com/v1/oauth/token https://console.anthropic.com/v1/oauth/token"},
    {"bedrock", "https://bedrock-runtime.{region}.amazonaws.com", "ANTHROPIC_BEDROCK_BASE_URL"},
    {"copilot",
     "https://api.githubcopilot.com https://api.individual.githubcopilot.com https://api.business.githubcopilot.com "
     "https://api.enterprise.githubcopilot.com",
     "", false},
    {"dashscope",
     "https://dashscope.aliyuncs.com https://dashscope-intl.aliyuncs.com https://dashscope-us.aliyuncs.com "
     "https://coding.dashscope.aliyuncs.com https://coding-intl.dashscope.aliyuncs.com"},
    {"deepseek", "https://api.deepseek.com"},
    {"gemini", "https://generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL"},
    {"github", "https://api.github.com https://uploads.github.com", "", false},
    {"gitlab", "https://gitlab.com/api", "", false},
    {"google-ai", "https://generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL"},
    {"groq", "https://api.groq.com"},
    {"mistral", "https://api.mistral.ai"},
    {"openai", "https://api.openai.com/v1", "", true, "", "https://auth.openai.com/oauth/token"},
    {"openrouter", "https://openrouter.ai/api"},
    {"xai", "https://api.x.ai"},
});

struct Key {
  std::string_view service;
  std::string_view variables;  // names for one kind of key; clients differ in which they read
  std::string_view header = "Authorization";
  std::string_view format = "Bearer {}";
};

// A request with no login gets the first that is set.
constexpr auto kKeys = std::to_array<Key>({
    {"anthropic", "ANTHROPIC_API_KEY", "x-api-key", "{}"},
    {"anthropic", "ANTHROPIC_AUTH_TOKEN"},
    {"anthropic", "CLAUDE_CODE_OAUTH_TOKEN"},
    {"anthropic", "ANTHROPIC_OAUTH_TOKEN"},
    {"bedrock", "AWS_BEARER_TOKEN_BEDROCK"},
    {"copilot", "COPILOT_GITHUB_TOKEN GH_TOKEN GITHUB_TOKEN"},
    {"dashscope", "DASHSCOPE_API_KEY"},
    {"dashscope", "BAILIAN_CODING_PLAN_API_KEY"},
    {"deepseek", "DEEPSEEK_API_KEY"},
    {"gemini", "GEMINI_API_KEY GOOGLE_API_KEY GOOGLE_GENERATIVE_AI_API_KEY", "x-goog-api-key", "{}"},
    {"github", "GITHUB_TOKEN GH_TOKEN"},
    {"gitlab", "GITLAB_TOKEN"},
    {"google-ai", "GOOGLE_API_KEY GEMINI_API_KEY GOOGLE_GENERATIVE_AI_API_KEY", "x-goog-api-key", "{}"},
    {"groq", "GROQ_API_KEY"},
    {"mistral", "MISTRAL_API_KEY"},
    {"openai", "OPENAI_API_KEY"},
    {"openai", "CODEX_API_KEY"},
    {"openrouter", "OPENROUTER_API_KEY"},
    {"xai", "XAI_API_KEY"},
});

struct FurtherUpstream {
  std::string_view service;
  std::string_view upstream;
  std::string_view git_login;  // if set, the key is sent as this Basic login
  std::string_view paths;      // if set, only a GET of these gets the key
  std::string_view variable;   // if set, only its key goes there
};

constexpr auto kFurtherUpstreams = std::to_array<FurtherUpstream>({
    {"anthropic", "https://mcp-proxy.anthropic.com", "", "", "CLAUDE_CODE_OAUTH_TOKEN"},
    {"bedrock", "https://bedrock.{region}.amazonaws.com", "", "/inference-profiles/** /foundation-models/**"},
    {"copilot", "https://api.github.com", "", "/user /copilot_internal/** /copilot/**"},
    {"gemini", "https://aiplatform.googleapis.com/v1/publishers", "", "", "GOOGLE_API_KEY"},
    {"gemini", "https://aiplatform.googleapis.com/v1beta1/publishers", "", "", "GOOGLE_API_KEY"},
    {"github", "https://github.com", "x-access-token:{}"},
    {"gitlab", "https://gitlab.com", "oauth2:{}"},
    {"openai", "https://chatgpt.com/backend-api/codex/models", "", "", "CODEX_API_KEY"},
});

// A company's own server takes the place of every public one.
struct OwnServer {
  std::string_view service;
  std::string_view host_variables;
  std::string_view api_paths;
  std::string_view git_login;
  std::string_view key_variables;  // where one is set, it is the server's key, and the usual one stays public
};

constexpr auto kOwnServers = std::to_array<OwnServer>({
    {"github", "GH_HOST", "/api/v3 /api", "x-access-token:{}", "GH_ENTERPRISE_TOKEN GITHUB_ENTERPRISE_TOKEN"},
    {"gitlab", "GITLAB_HOST GITLAB_URI GL_HOST", "/api", "oauth2:{}"},
});

constexpr std::size_t kLargestAwsFile = std::size_t{1} << 20;

std::string first_set(std::string_view variables, const HostEnv& host) {
  for (const std::string& name : split(variables, ' ')) {
    if (!trim(host.get(name)).empty()) return name;
  }
  return "";
}

std::string aws_region(const HostEnv& host) {
  std::string region = host.get(first_set("AWS_REGION AWS_DEFAULT_REGION", host));
  if (region.empty()) {
    const std::string file = host.get("AWS_CONFIG_FILE").empty() ? "~/.aws/config" : host.get("AWS_CONFIG_FILE");
    const std::string profile = host.get("AWS_PROFILE");
    region = aws_file_value(try_read_file(host.locate(file), kLargestAwsFile).value_or(""),
                            profile.empty() || profile == "default" ? "default" : "profile " + profile, "region");
  }
  if (region.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos)
    throw Error("bad-credential", shell_word(region) + " is not an AWS region", "set AWS_REGION, like us-east-1");
  return region.empty() ? "us-east-1" : region;
}

class Builder {
 public:
  Builder(const Service& service, ServiceUse use, const HostEnv& host)
      : service_(service), name_(service.name), use_(use), host_(host) {}

  ServiceRoutes build() {
    result_.moved_by = first_set(variable_for(name_, "_BASE_URL ").append(service_.url_variables), host_);
    std::vector<CredentialRoute> keys;
    for (const Key& key : kKeys) {
      if (key.service == name_) add_keys(key, keys);
    }
    result_.has_key = !keys.empty();
    if (name_ == "bedrock" && keys.empty()) {
      // AWS keys are in many environments, and open far more than Bedrock: they are lent only where it is in use.
      result_.has_key = !host_.get("CLAUDE_CODE_USE_BEDROCK").empty();
      if (result_.has_key || use_.required) keys.push_back(signing_route());
    }
    const std::optional<Url> own = own_server();
    const bool has_own_key = own && add_own_keys(*own);
    if (!result_.has_key && !use_.required) return std::move(result_);
    if (keys.empty() && !has_own_key) keys.push_back(keyring_route());
    for (CredentialRoute& route : keys) {
      if (own && !has_own_key) {
        add_own_upstreams(route, *own);
      } else {
        add_upstreams(route);
      }
    }
    add_refresh_routes();
    return std::move(result_);
  }

 private:
  CredentialRoute new_route(const Key& key, const std::string& variable) const {
    return {.service = name_,
            .key = "env://" + variable,
            .phantom_variables = {variable},
            .base_url_variable = variable_for(name_, "_BASE_URL"),
            .field = std::string(key.header),
            .format = std::string(key.format),
            .swaps_in_place = true,
            .needs_phantom = use_.transparent,
            .sets_base_url = !use_.transparent,
            .own_account_only = service_.is_model,
            .options = std::make_shared<const RouteOptions>(
                RouteOptions{.implied_prefix = std::string(service_.implied_prefix)})};
  }

  void add_keys(const Key& key, std::vector<CredentialRoute>& keys) {
    const std::size_t first = keys.size();
    Strings unset;
    for (const std::string& variable : split(key.variables, ' ')) {
      result_.key_variables.push_back(variable);
      if (host_.get(variable).empty()) {
        unset.push_back(variable);
      } else {
        keys.push_back(new_route(key, variable));
      }
    }
    if (keys.size() > first && !use_.transparent)
      std::ranges::copy(unset, std::back_inserter(keys[first].phantom_variables));
  }

  CredentialRoute keyring_route() const {
    const Key& key = *std::ranges::find(kKeys, name_, &Key::service);
    const Strings variables = split(key.variables, ' ');
    CredentialRoute route = new_route(key, variables[0]);
    route.key = to_lower(variables[0]);
    route.phantom_variables = variables;
    RouteOptions options = options_of(route);
    options.other_key = name_;  // as nono stores it
    route.options = std::make_shared<const RouteOptions>(options);
    return route;
  }

  CredentialRoute signing_route() {
    CredentialRoute route = new_route({}, "");
    route.options = std::make_shared<const RouteOptions>(
        RouteOptions{.aws = AwsAuth{.service = "bedrock"}, .variables = {{"AWS_REGION", aws_region(host_)}}});
    use_aws_signing(route, result_.key_variables);
    return route;
  }

  void add(CredentialRoute route, std::string upstream) {
    if (const std::size_t at = upstream.find("{region}"); at != std::string::npos)
      upstream.replace(at, std::string_view("{region}").size(), aws_region(host_));
    route.upstream = checked_upstream(name_, upstream, result_.moved_by.empty() ? "its upstream" : result_.moved_by);
    if (!result_.routes.empty()) route.base_url_variable.clear();
    result_.routes.push_back(std::move(route));
  }

  void add_git(CredentialRoute route, const std::string& upstream, std::string_view login) {
    route.mode = InjectMode::basic_auth;
    route.format = login;
    add(route, upstream);
  }

  void add_upstreams(CredentialRoute route) {
    if (!result_.moved_by.empty()) {
      const std::string url(trim(host_.get(result_.moved_by)));
      // Clients go to loopback without a proxy.
      if (checked_upstream(name_, url, result_.moved_by).server.host.is_local()) route.sets_base_url = true;
      if (use_.transparent) route.base_url_variable = result_.moved_by;
      RouteOptions options = options_of(route);
      options.implied_prefix.clear();
      route.options = std::make_shared<const RouteOptions>(options);
      return add(route, url);
    }
    for (const std::string& upstream : split(service_.upstreams, ' ')) add(route, upstream);
    for (const FurtherUpstream& row : kFurtherUpstreams) {
      if (row.service != name_ || (!row.variable.empty() && row.variable != route.phantom_variables[0])) continue;
      CredentialRoute further = route;
      for (const std::string& path : split(row.paths, ' '))
        further.keyed_requests.rules.push_back({.method = "GET", .path = path});
      if (row.git_login.empty()) {
        add(further, std::string(row.upstream));
      } else {
        add_git(further, std::string(row.upstream), row.git_login);
      }
    }
  }

  const OwnServer& own_row() const { return *std::ranges::find(kOwnServers, name_, &OwnServer::service); }

  std::optional<Url> own_server() const {
    if (!result_.moved_by.empty() || std::ranges::count(kOwnServers, name_, &OwnServer::service) == 0)
      return std::nullopt;
    const std::string variable = first_set(own_row().host_variables, host_);
    if (variable.empty()) return std::nullopt;
    const std::string value(trim(host_.get(variable)));
    const Url url = checked_upstream(name_, contains(value, "://") ? value : "https://" + value, variable);
    return url.server.host.name == name_ + ".com" ? std::nullopt : std::optional(url);
  }

  bool add_own_keys(const Url& server) {
    std::vector<CredentialRoute> keys;
    add_keys({name_, own_row().key_variables}, keys);
    for (const CredentialRoute& route : keys) add_own_upstreams(route, server);
    result_.has_key = result_.has_key || !keys.empty();
    return !keys.empty();
  }

  void add_own_upstreams(CredentialRoute route, const Url& server) {
    const std::string root = server.origin() + CredentialRoute{.upstream = server}.base_path();
    for (const std::string& variable : split(own_row().key_variables, ' ')) {
      if (host_.get(variable).empty()) route.phantom_variables.push_back(variable);
    }
    if (server.server.host.name.ends_with(".ghe.com")) add(route, "https://api." + server.server.host.name);
    for (const std::string& path : split(own_row().api_paths, ' ')) add(route, root + path);
    add_git(route, root, own_row().git_login);
  }

  void add_refresh_routes() {
    if (!result_.moved_by.empty()) return;
    const auto options = std::make_shared<const RouteOptions>(RouteOptions{.role = RouteOptions::Role::known_refresh});
    for (const std::string& url : split(service_.refresh_urls, ' '))
      add({.service = name_, .key = "the agent's own login", .options = options}, url);
  }

  const Service& service_;
  std::string name_;
  ServiceUse use_;
  const HostEnv& host_;
  ServiceRoutes result_;
};

}  // namespace

std::optional<ServiceRoutes> built_in_service(const std::string& name, ServiceUse use, const HostEnv& host) {
  const auto service = std::ranges::find(kServices, name, &Service::name);
  if (service == kServices.end()) return std::nullopt;
  return Builder(*service, use, host).build();
}

Strings built_in_service_names() {
  Strings names;
  for (const Service& service : kServices) names.emplace_back(service.name);
  return names;
}

Url checked_upstream(const std::string& service, const std::string& text, const std::string& source) {
  const std::string subject = "credential " + service + ": " + source;
  const auto url = Url::parse(text);
  if (!url || !url->userinfo.empty() || contains(url->target, "?")) {
    throw Error("bad-credential", subject + " is not an http or https URL without a login or a query",
                "write it like https://api.example.com/v1");
  }
  if (!url->tls && !url->server.host.is_local()) {
    throw Error("bad-credential", subject + " would send the key to " + url->authority() + " unencrypted",
                "use https; plain http is accepted for loopback only");
  }
  return *url;
}

std::string variable_for(const std::string& service, std::string_view suffix) {
  std::string name = to_upper(service);
  std::ranges::replace(name, '-', '_');
  std::ranges::replace(name, '.', '_');
  return name.append(suffix);
}

void use_aws_signing(CredentialRoute& route, Strings& key_variables) {
  RouteOptions options = options_of(route);
  options.variables["AWS_SECRET_ACCESS_KEY"] = "cordon-signs-again";
  route.key = "aws://" + (options.aws ? options.aws->profile : "");
  route.phantom_variables = {"AWS_ACCESS_KEY_ID"};
  route.options = std::make_shared<const RouteOptions>(options);
  for (const char* name :
       {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE", "AWS_DEFAULT_PROFILE"}) {
    key_variables.emplace_back(name);
  }
}

}  // namespace cordon
