#include "policy/toolchains/logins.h"

#include <algorithm>

#include "base/base64.h"
#include "base/wildcard.h"
#include "policy/formats/secrets.h"

namespace cordon {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
// Each login is looked up among all the settings, and each route is asked about every request.
constexpr std::size_t kMostLogins = 128;
constexpr std::size_t kMostRegistries = 128;

struct FoundUrl {
  std::size_t start = 0;
  std::string text;
};

// A value may list several, each after a label such as sparse+ or name=.
std::vector<FoundUrl> urls_in(std::string_view value) {
  std::vector<FoundUrl> urls;
  for (std::size_t at = 0; urls.size() < kMostRegistries && (at = value.find("http", at)) != kNone; at += 4) {
    const std::string_view rest = value.substr(at);
    if (!rest.starts_with("http://") && !rest.starts_with("https://")) continue;
    const std::string_view word = rest.substr(0, rest.find_first_of(" \t\n"));
    const auto login = find_url_login(word.substr(0, std::min(word.find(",http"), word.find("|http"))));
    urls.push_back({at, std::string(word.substr(0, word.find_first_of(",|", login ? login->end : 0)))});
    at += urls.back().text.size() - 4;
  }
  return urls;
}

std::optional<Url> without_login(std::string text) {
  if (const auto login = find_url_login(text)) text.erase(login->start, login->end + 1 - login->start);
  return Url::parse(text);
}

std::string decoded(std::string_view text) {
  return percent_decode(text).value_or(std::string(text));
}

}  // namespace

// Over the settings of one toolchain.
class LoginShield::Pass {
 public:
  Pass(LoginShield& shield, const Toolchain& toolchain, std::vector<ToolSetting>& settings)
      : shield_(shield), toolchain_(toolchain), settings_(settings) {}

  void run() {
    const std::size_t routes_before = shield_.network_.routes.size();
    for (const ToolSetting& setting : settings_) note_authority(setting);
    for (const ToolSetting& setting : settings_) note_registries(setting);
    for (ToolSetting& setting : settings_) shield(setting);
    if (toolchain_.reads_netrc) std::ranges::copy(registries_, std::back_inserter(shield_.netrc_registries_));
    // Only cordon's proxy can add a login, even on an open network.
    for (ToolSetting& setting : settings_)
      setting.shown.dropped |= shield_.network_.needs_proxy() && is(toolchain_.proxies, setting);
    // The client now meets the run's own authority, which the run's variables name together with the user's.
    const auto& routes = shield_.network_.routes;
    if (std::none_of(routes.begin() + static_cast<std::ptrdiff_t>(routes_before), routes.end(),
                     [](const CredentialRoute& route) { return route.upstream.tls; })) {
      return;
    }
    for (ToolSetting& setting : settings_) setting.shown.dropped |= is(toolchain_.authorities, setting);
  }

 private:
  static bool is(std::string_view pattern, const ToolSetting& setting) {
    return match_key(pattern, setting.given.key).has_value();
  }

  std::string value_of(const ToolSetting& setting) const { return shield_.expanded(setting.given.value).value_or(""); }

  void note_authority(const ToolSetting& setting) {
    const std::string value = is(toolchain_.authorities, setting) ? value_of(setting) : "";
    if (!value.starts_with('/') && !value.starts_with("~/")) return;
    const std::string path = shield_.host_.locate(value);
    if (shield_.trusts_(path)) shield_.authorities.push_back(authority_ = path);
  }

  void add_registries(const ToolSetting& setting, std::vector<Registry>& found) const {
    for (const FoundUrl& each : urls_in(value_of(setting))) {
      const auto url = without_login(each.text);
      if (url && found.size() < kMostRegistries) found.push_back({*url, &toolchain_, setting.origin, authority_});
    }
  }

  void note_registries(const ToolSetting& setting) {
    const std::size_t known = registries_.size();
    if (is(toolchain_.registries, setting)) add_registries(setting, registries_);
    for (std::size_t at = known; at < registries_.size(); ++at) shield_.access_.allow(registries_[at]);
  }

  // npm and Yarn name a login's place without its scheme. It is narrowed to the registries that lie there.
  std::vector<Registry> registries_at(const std::string& place, const Origin& origin) const {
    const std::size_t slashes = place.find("//");
    const bool has_scheme = slashes != kNone && (slashes == 0 || place[slashes - 1] == ':');
    const std::string bare = has_scheme ? place.substr(slashes + 2) : place;
    std::vector<Registry> found;
    std::optional<Url> own = Url::parse(has_scheme && slashes > 0 ? place : "https://" + bare);
    for (const Registry& registry : registries_) {
      const auto url = Url::parse((registry.url.tls ? "https://" : "http://") + bare);
      if (!url || url->server != registry.url.server) continue;
      own = url;
      if ((std::string(registry.url.path()) + "/").starts_with(url->path())) found.push_back(registry);
    }
    if (found.empty() && own) found.push_back({*own, &toolchain_, origin, authority_});
    return found;
  }

  std::vector<Registry> registries_of(const Login& login, const std::string& filling, const Origin& origin) const {
    std::vector<Registry> found;
    for (const std::string& choice : alternatives(login.registry)) {
      if (choice == "{}") return registries_at(shield_.expanded(filling).value_or(""), origin);
      if (choice.starts_with("https://")) return {{Url::parse(choice).value(), &toolchain_, origin}};
      bool named = false;
      for (const ToolSetting& setting : settings_) {
        if (!key_is(choice, setting.given.key, filling)) continue;
        named = true;
        add_registries(setting, found);
      }
      if (named) break;
    }
    return found;
  }

  std::string header_of(const Login& login, const std::string& filling) const {
    const auto names_it = [&](const ToolSetting& setting) { return key_is(login.header, setting.given.key, filling); };
    const auto found = login.header.empty() ? settings_.end() : std::ranges::find_if(settings_, names_it);
    return found == settings_.end() ? "" : found->given.value;
  }

  std::string stand_in(const std::vector<Registry>& registries, const std::string& secret, const std::string& header) {
    const auto phantom = shield_.access_.add_login(registries, secret, header);
    std::string& known = shield_.stand_ins[secret];
    if (phantom || known.empty()) known = phantom.value_or(std::string(kMaskedValue));
    return phantom.value_or(std::string(kMaskedValue));
  }

  std::string with_stand_in(const Login& login, const std::string& value, const std::vector<Registry>& registries,
                            const std::string& header) {
    if (login.form == Login::Form::plain) {
      const std::size_t start = value.starts_with("Bearer ") ? value.find(' ') + 1 : 0;
      return value.substr(0, start) + stand_in(registries, value.substr(start), header);
    }
    const bool encoded = login.form == Login::Form::base64 || !contains(value, ":");
    const auto plain = encoded ? from_base64(value + std::string((4 - value.size() % 4) % 4, '=')) : value;
    if (!plain) return std::string(kMaskedValue);
    const std::size_t start = login.form == Login::Form::pair ? plain->find(':') + 1 : 0;
    const bool user_is_token = start == plain->size();
    const std::string shown = user_is_token
                                  ? stand_in(registries, plain->substr(0, start - 1), header) + ":"
                                  : plain->substr(0, start) + stand_in(registries, plain->substr(start), header);
    return shield_.stand_ins[value] = encoded ? to_base64(shown) : shown;
  }

  // Empty if the setting is to stay as it is written: it names a variable that is unset, or that the sandbox has.
  std::optional<std::string> secret_in(const ToolSetting& setting) {
    Strings names;
    const auto value = setting.is_variable ? setting.given.value : shield_.expanded(setting.given.value, &names);
    if (!value || value->empty() || ++logins_ > kMostLogins) return std::nullopt;
    if (setting.is_variable) names.push_back(setting.given.key);
    if (!names.empty() && std::ranges::all_of(names, std::bind_front(&LoginShield::is_forwarded, &shield_)))
      return std::nullopt;
    std::ranges::copy(names, std::back_inserter(shield_.referenced));
    return value;
  }

  bool shield_login(ToolSetting& setting) {
    for (const Login& login : toolchain_.logins) {
      const auto filling = match_key(login.secret, setting.given.key);
      const auto secret = filling ? secret_in(setting) : std::nullopt;
      if (!secret) continue;
      // Maven decrypts this with a master password that stays outside.
      const bool encrypted = secret->starts_with('{') && secret->ends_with('}');
      const auto registries = encrypted ? std::vector<Registry>{} : registries_of(login, *filling, setting.origin);
      setting.shown.value = with_stand_in(login, *secret, registries, header_of(login, *filling));
      setting.left_out = registries.empty() && !login.registry.empty();
      return true;
    }
    return false;
  }

  void shield_urls(ToolSetting& setting) {
    const auto has_login = [](const FoundUrl& url) { return find_url_login(url.text).has_value(); };
    auto value = std::ranges::any_of(urls_in(value_of(setting)), has_login) ? secret_in(setting) : std::nullopt;
    if (!value) return;
    const std::vector<FoundUrl> urls = urls_in(*value);
    for (auto each = urls.rbegin(); each != urls.rend(); ++each) {
      const auto login = find_url_login(each->text);
      const auto url = without_login(each->text);
      if (!login || !url) continue;
      const std::string password = each->text.substr(login->colon, login->end - login->colon);
      const bool user_is_token = password.size() <= 1 || password == ":x-oauth-basic";
      const std::size_t start = user_is_token ? login->start : login->colon + 1;
      const std::size_t length = (user_is_token ? login->colon : login->end) - start;
      const Registry registry{*url, &toolchain_, setting.origin, authority_};
      value->replace(each->start + start, length, stand_in({registry}, decoded(each->text.substr(start, length)), ""));
    }
    setting.shown.value = *value;
  }

  void shield(ToolSetting& setting) {
    Field& shown = setting.shown;
    shown.dropped = is(toolchain_.host_only, setting) ||
                    (is(toolchain_.proxies, setting) && shield_.network_.mode != NetworkMode::open);
    if (shown.dropped || shield_login(setting)) return;
    if (is(toolchain_.registries, setting)) shield_urls(setting);
    if (setting.is_variable && shown.value == setting.given.value) return;
    const std::string safe = without_secrets(shown.key, shown.value);
    setting.left_out = safe != shown.value;
    shown.value = safe;
  }

  LoginShield& shield_;
  const Toolchain& toolchain_;
  std::vector<ToolSetting>& settings_;
  std::vector<Registry> registries_;
  std::string authority_;
  std::size_t logins_ = 0;
};

void LoginShield::shield(const Toolchain& toolchain, std::vector<ToolSetting>& settings) {
  Pass(*this, toolchain, settings).run();
}

void LoginShield::shield_netrc(std::vector<ToolSetting>& settings) {
  std::size_t logins = 0;
  for (ToolSetting& setting : settings) {
    const auto machine = match_key("{} password", setting.given.key);
    if (!machine || setting.given.value.empty()) continue;
    std::vector<Registry> registries;
    std::ranges::copy_if(netrc_registries_, std::back_inserter(registries), [&](const Registry& registry) {
      return HostPort::parse(*machine, registry.url.server.port) == registry.url.server;
    });
    if (!registries.empty() && ++logins > kMostLogins) registries.clear();
    for (Registry& registry : registries) registry.origin = setting.origin;
    const auto phantom = access_.add_login(registries, setting.given.value);
    if (phantom) stand_ins[setting.given.value] = *phantom;
    setting.shown = {.value = phantom.value_or(""), .dropped = !phantom};
  }
}

bool LoginShield::is_forwarded(const std::string& variable) const {
  return matches_any(rules_.forward, variable) || (rules_.allow && std::ranges::count(*rules_.allow, variable) > 0);
}

std::optional<std::string> LoginShield::expanded(std::string_view value, Strings* names) const {
  const auto look_up = [&](const std::string& name) {
    std::string found = matches_any(rules_.deny, name) ? "" : host_.get(name);
    if (names != nullptr && !found.empty()) names->push_back(name);
    return found;
  };
  // Bun's $NAME, and NuGet's %NAME%.
  const bool in_percents = value.size() > 2 && value.starts_with('%') && value.ends_with('%');
  if (in_percents || value.starts_with('$')) {
    std::string found = look_up(std::string(value.substr(1, value.size() - (in_percents ? 2 : 1))));
    if (!found.empty()) return found;
  }
  std::string result;
  for (std::size_t open = 0; (open = value.find("${")) != kNone;) {
    const std::size_t close = value.find('}', open);
    if (close == kNone) break;
    std::string_view inside = value.substr(open + 2, close - open - 2);
    if (inside.starts_with("env.")) inside.remove_prefix(4);
    const std::string name(inside.substr(0, inside.find_first_of("?:-")));
    std::string found = name == "user.home" ? host_.home : look_up(name);
    if (found.empty() && !contains(inside, "-")) return std::nullopt;
    result.append(value.substr(0, open)).append(found.empty() ? inside.substr(inside.find('-') + 1) : found);
    if (result.size() > kMaxSettingsBytes) return std::nullopt;
    value.remove_prefix(close + 1);
  }
  return result.append(value);
}

}  // namespace cordon
