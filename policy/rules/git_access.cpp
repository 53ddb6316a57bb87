#include "policy/rules/git_access.h"

#include <algorithm>
#include <ranges>

#include "base/wildcard.h"
#include "policy/rules/ceiling.h"

namespace cordon {
namespace {

constexpr std::size_t kMostShownRemotes = 3;

// git drops these from the ends of a name or an address.
std::string_view without_crud(std::string_view text) {
  constexpr std::string_view kCrud = " \t.,:;<>\"\\'";
  text.remove_prefix(std::min(text.find_first_not_of(kCrud), text.size()));
  return text.substr(0, text.find_last_not_of(kCrud) + 1);
}

// How closely the URL of a config section fits `url`: 0 if not at all.
std::size_t closeness(std::string section, const Url& url) {
  const std::size_t start = section.find("://");
  if (start == std::string::npos) return 0;
  const std::size_t end = std::min(section.find_first_of(":/", start + 3), section.size());
  const std::string host = to_lower(section.substr(start + 3, end - start - 3));
  if (contains(host, "*") && wildcard_match(host, url.server.host.name))
    section.replace(start + 3, host.size(), url.server.host.name);
  const auto prefix = Url::parse(section);
  if (!prefix || prefix->origin() != url.origin()) return 0;
  const std::string path = prefix->target.ends_with('/') ? prefix->target : prefix->target + "/";
  return (url.target + "/").starts_with(path) ? 1 + path.size() : 0;
}

std::string shortened(Strings items) {
  if (items.size() > kMostShownRemotes) {
    const std::size_t more = items.size() - kMostShownRemotes;
    items.resize(kMostShownRemotes);
    items.push_back(std::to_string(more) + " more");
  }
  return join(items, ", ");
}

}  // namespace

bool GitAccess::has_helper(const HostEnv& host) const {
  const auto names_one = [](const GitConfigEntry& entry) {
    return wildcard_match("credential*.helper", entry.name) && entry.value != "";
  };
  return std::ranges::any_of(config, names_one) || get("core.askpass") || !host.get("GIT_ASKPASS").empty();
}

std::optional<std::string> GitAccess::get(std::string_view name) const {
  for (const GitConfigEntry& entry : std::views::reverse(config)) {
    if (entry.name == name) return entry.value.value_or("true");
  }
  return std::nullopt;
}

std::optional<std::string> GitAccess::get_http(std::string_view name, const Url& url) const {
  const std::string ending = "." + std::string(name);
  std::optional<std::string> found;
  std::size_t best = 0;
  for (const auto& [key, value] : config) {
    if (!key.starts_with("http.") || !key.ends_with(ending)) continue;
    const std::size_t length = key.size() - ending.size();
    const std::size_t fit = length == 4 ? 1 : closeness(key.substr(5, length - 5), url);
    if (fit == 0 || fit < best) continue;
    best = fit;
    found = value.value_or("true");
  }
  return found;
}

Strings push_globs(const Policy& policy) {
  Strings globs;
  for (const Sourced& glob : policy.git_push) globs.push_back(glob.value);
  return globs;
}

std::optional<Verdict> closed_server(const Policy& policy, const HostPort& server) {
  const Verdict verdict = host_verdict(policy.network, server);
  if (verdict.rule == Rule::host_denied || verdict.rule == Rule::forbidden_address) return verdict;
  if (!verdict.allowed && policy.git_access->listed_hosts_only) return verdict;
  if (const auto refusal = above_ceiling(policy.ceiling.get(), {Right::Kind::host, server.text()}))
    return Verdict{.rule = Rule::host_denied, .reason = refusal->what()};
  return std::nullopt;
}

std::optional<Verdict> vet_signing(const GitAccess& access, const std::optional<CommitOrTag>& payload) {
  const auto refusal = [](std::string reason) { return Verdict{.rule = Rule::git_sign, .reason = std::move(reason)}; };
  if (access.sign == false) return refusal("git.sign is false for this run; leave out -S and -s");
  if (!access.sign) {
    return refusal(
        "this profile does not sign; use an agent's profile, set git.sign to true or false in yours, or commit with "
        "--no-gpg-sign");
  }
  if (!access.signing) return refusal("your git config names no signing key, and does not ask for signatures");
  if (!payload) return refusal("only a commit or a tag of at most 1 MiB is signed");
  const GitIdentity& own = access.signing->identity;
  if (own.email.empty())
    return refusal("no user.email is set, or a run set it; set one with git config --global, or see `cordon review`");
  const bool same_name = own.name.empty() || without_crud(own.name) == without_crud(payload->signer.name);
  if (same_name && without_crud(own.email) == without_crud(payload->signer.email)) return std::nullopt;
  return refusal("only what " + own.text() + " commits or tags is signed, and this is by " +
                 payload->signer.text().substr(0, 200));
}

std::string remote_text(const std::string& url) {
  const auto parsed = Url::parse(url);
  return parsed ? parsed->origin().append(parsed->path()) : url;
}

std::string git_summary(const Policy& policy) {
  if (!policy.git_access) return "";
  const GitAccess& access = *policy.git_access;
  Strings parts;
  if (access.signs()) {
    parts.push_back("signs commits and tags as " + access.signing->identity.text() + " with your " +
                    access.signing->format + " key");
  }
  if (access.sign == false && access.signing) parts.emplace_back("commits are not signed");
  Strings served;
  Strings waiting;
  for (const GitRemote& remote : access.remotes) {
    Strings& list = remote.accepted ? served : waiting;
    if (std::ranges::count(list, remote_text(remote.url)) == 0) list.push_back(remote_text(remote.url));
  }
  std::erase_if(waiting, [&](const std::string& url) { return std::ranges::count(served, url) > 0; });
  if (!served.empty()) {
    parts.push_back("fetches " + shortened(served) + " with your login");
    parts.push_back(policy.git_push.empty() ? "--git-push allows pushing" : "pushes " + shortened(push_globs(policy)));
  }
  if (!waiting.empty()) parts.push_back("no login for " + shortened(waiting) + " until `cordon review`");
  return join(parts, "; ");
}

}  // namespace cordon
