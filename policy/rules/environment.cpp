#include "policy/rules/environment.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/wildcard.h"

namespace cordon {
namespace {

// Matched against the upper-case name, with an underscore added at each end.
constexpr std::array kSecretNames{
    "*TOKEN_*",      "*SECRET*",     "*PASSWORD*",    "*PASSWD*",     "*PASSPHRASE*",        "*_PASS_",
    "_?*_PWD_",      "*_KEY_",       "*_KEYS_",       "*APIKEY*",     "*_API_KEY_*",         "*_ACCESS_KEY_*",
    "*PRIVATE_KEY*", "*CREDENTIAL*", "*_PAT_",        "*_AUTH_",      "*_COOKIE_",           "*_DSN_",
    "*WEBHOOK*",     "*_JWT_",       "_OP_SESSION_*", "_BW_SESSION_", "*CONNECTION_STRING*", "*_AUTH_IDENT_"};
constexpr std::array kSecretValues{"sk-ant-*",
                                   "sk-proj-*",
                                   "gh[pousr]_????????????????????*",
                                   "github_pat_*",
                                   "glpat-*",
                                   "xox[abprs]-*",
                                   "AKIA????????????????",
                                   "*-Dhttp*.proxyPassword=*",
                                   "-----BEGIN*PRIVATE KEY*"};
constexpr std::array kLoaderNames{"LD_*", "DYLD_*", "GCONV_PATH", "GLIBC_TUNABLES", "BASH_ENV", "ENV"};
// They name services of the host that the sandbox cannot reach; programs do better without them.
constexpr std::array kHostServiceNames{"SSH_AUTH_SOCK", "SSH_AGENT_PID", "GPG_AGENT_INFO", "DBUS_SESSION_BUS_ADDRESS",
                                       "TMUX",          "TMUX_PANE",     "XDG_RUNTIME_DIR"};
constexpr std::array kProxyNames{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "FTP_PROXY", "NO_PROXY"};
constexpr std::array kCertificateNames{"SSL_CERT_FILE",  "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
                                       "CURL_CA_BUNDLE", "PIP_CERT",     "GIT_SSL_CAINFO",      "CARGO_HTTP_CAINFO"};

// A value may list several URLs, and a registry may take its token as the user's name.
bool has_url_password(std::string_view value) {
  constexpr std::size_t kShortestTokenAsUser = 16;
  for (std::size_t scheme_end = 0; (scheme_end = value.find("://")) != std::string_view::npos;) {
    const bool is_web = value.substr(0, scheme_end).ends_with("http") || value.substr(0, scheme_end).ends_with("https");
    value.remove_prefix(scheme_end + 3);
    const std::string_view authority = value.substr(0, value.find_first_of("/ "));
    const std::size_t at = authority.rfind('@');
    if (at != std::string_view::npos && (authority.find(':') < at || (is_web && at >= kShortestTokenAsUser)))
      return true;
  }
  return false;
}

// Gradle's variables end in a property's name: signingKey is _SIGNING_KEY_.
std::string camel_words(std::string_view name) {
  std::string words = "_";
  for (const char c : name) {
    if (is_upper(c) && is_lower(words.back())) words += '_';
    words += c;
  }
  return to_upper(words) + "_";
}

}  // namespace

bool looks_secret(std::string_view name, std::string_view value) {
  return matches_any(kSecretNames, "_" + to_upper(name) + "_") || matches_any(kSecretNames, camel_words(name)) ||
         matches_any(kSecretValues, value) || has_url_password(value);
}

FilteredEnvironment filter_environment(const Environment& source, const EnvironmentRules& settings,
                                       const NetworkPolicy& network) {
  FilteredEnvironment result;
  for (const auto& [name, value] : source) {
    if (std::ranges::count(network.secret_variables, name) > 0 || matches_any(settings.deny, name)) continue;
    if (network.mode != NetworkMode::open && matches_any(kProxyNames, to_upper(name))) continue;
    const bool named =
        matches_any(settings.forward, name) || (settings.allow && std::ranges::count(*settings.allow, name) > 0);
    if (!named && (matches_any(kHostServiceNames, name) || (settings.allow && !matches_any(*settings.allow, name))))
      continue;
    const bool key_unasked =
        std::ranges::count(network.unused_key_variables, name) > 0 && std::ranges::count(settings.forward, name) == 0;
    if (key_unasked || (!named && (looks_secret(name, value) || matches_any(kLoaderNames, name)))) {
      result.withheld.push_back(name);
    } else {
      result.passed.emplace(name, value);
    }
  }
  return result;
}

Environment certificate_variables(const Environment& environment) {
  Environment variables;
  for (const char* name : kCertificateNames) {
    if (const auto found = environment.find(name); found != environment.end()) variables.insert(*found);
  }
  return variables;
}

Strings certificate_paths(const Environment& environment) {
  Strings paths;
  for (const auto& [name, value] : certificate_variables(environment)) {
    if (value.starts_with('/')) paths.push_back(value);
  }
  return paths;
}

}  // namespace cordon
