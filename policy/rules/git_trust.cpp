#include "policy/rules/git_trust.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/wildcard.h"

namespace cordon {
namespace {

constexpr std::array kDataKeys{"user.name",
                               "user.email",
                               "user.signingkey",
                               "committer.name",
                               "committer.email",
                               "gpg.format",
                               "commit.gpgsign",
                               "tag.gpgsign",
                               "push.gpgsign",
                               "url.*.insteadof",
                               "url.*.pushinsteadof",
                               "credential*.username",
                               "credential*.usehttppath",
                               "http*.extraheader"};
constexpr std::array kProgramKeys{"gpg*.program", "gpg.ssh.defaultkeycommand", "core.sshcommand", "credential*.helper"};

bool is_plain_word(std::string_view word, std::string_view punctuation) {
  return !word.starts_with('-') && std::ranges::all_of(word, [&](unsigned char c) {
    return (c < 0x80 && std::isalnum(c) != 0) || punctuation.find(static_cast<char>(c)) != std::string_view::npos;
  });
}

// The usual way to give one repository another of the user's keys.
bool only_picks_a_key(const std::string& command) {
  const Strings words = split(command, ' ');
  if (words.empty() || words[0] != "ssh" || words.size() % 2 == 0) return false;
  for (std::size_t i = 1; i < words.size(); i += 2) {
    const std::string pair = words[i] + " " + to_lower(words[i + 1]);
    const bool names_key = words[i] == "-i" && is_plain_word(words[i + 1], "~/._-@");
    if (!names_key && pair != "-o identitiesonly=yes" && pair != "-F /dev/null") return false;
  }
  return true;
}

// By the longest prefix among the url.BASE.`rule` entries.
std::optional<std::string> rewritten(const std::string& url, std::string_view rule, const GitConfig& rewrites) {
  std::optional<std::string> result;
  std::size_t longest = 0;
  for (const auto& [name, prefix] : rewrites) {
    if (!prefix || prefix->size() <= longest || !url.starts_with(*prefix)) continue;
    if (!name.starts_with("url.") || !name.ends_with(rule) || name.size() < 4 + rule.size()) continue;
    longest = prefix->size();
    result = name.substr(4, name.size() - 4 - rule.size()) + url.substr(longest);
  }
  return result;
}

}  // namespace

std::vector<ListedEntry> parse_config_listing(std::string_view text) {
  const auto take = [&text] {
    const std::string_view field = text.substr(0, text.find('\0'));
    text.remove_prefix(std::min(field.size() + 1, text.size()));
    return field;
  };
  std::vector<ListedEntry> listing;
  while (!text.empty()) {
    const std::string_view scope = take();
    const std::string_view origin = take();
    const std::string_view setting = take();
    const std::size_t end = setting.find('\n');
    listing.push_back(
        {scope != "system" && scope != "global" && scope != "command",
         std::string(origin.starts_with("file:") ? origin.substr(5) : ""),
         {std::string(setting.substr(0, end)),
          end == std::string_view::npos ? std::nullopt : std::optional<std::string>(setting.substr(end + 1))}});
  }
  return listing;
}

LocalTrust local_trust(const GitConfigEntry& entry) {
  const std::string value = entry.value.value_or("");
  const bool is_data = matches_any(kDataKeys, entry.name);
  if (is_data || (entry.name == "core.sshcommand" && only_picks_a_key(value))) return LocalTrust::trusted;
  // One of the helpers that are installed, with no argument.
  if (wildcard_match("credential*.helper", entry.name) && is_plain_word(value, "-")) return LocalTrust::trusted;
  return matches_any(kProgramKeys, entry.name) ? LocalTrust::names_a_program : LocalTrust::irrelevant;
}

std::vector<GitRemote> remotes_in(const GitConfig& file, bool is_submodule, const GitConfig& rewrites) {
  std::set<std::string_view> names;
  for (const GitConfigEntry& entry : file) names.insert(entry.name);
  GitConfig rules;
  std::ranges::copy_if(rewrites, std::back_inserter(rules), [](auto& each) { return each.name.starts_with("url."); });
  std::vector<GitRemote> remotes;
  const auto add = [&](const std::string& url, bool pushes, bool is_lfs_server = false) {
    if (is_network_url(url)) remotes.push_back({url, pushes && !is_submodule, is_lfs_server});
  };
  for (const auto& [name, value] : file) {
    if (!value || !(name.ends_with("url"))) continue;
    const std::string url = rewritten(*value, ".insteadof", rules).value_or(*value);
    if (wildcard_match("remote.*.url", name)) {
      add(url, false);
      if (!names.contains(name.substr(0, name.size() - 3) + "pushurl"))
        add(rewritten(*value, ".pushinsteadof", rules).value_or(url), true);
    }
    if (wildcard_match("remote.*.pushurl", name)) add(url, true);
    if (wildcard_match("submodule.*.url", name)) add(url, false);
    if (name == "lfs.url" || name == "lfs.pushurl" || wildcard_match("remote.*.lfs*url", name)) add(url, true, true);
  }
  return remotes;
}

}  // namespace cordon
