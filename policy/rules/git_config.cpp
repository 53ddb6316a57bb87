#include "policy/rules/git_config.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <set>

#include "base/text.h"
#include "base/wildcard.h"
#include "policy/rules/git_index.h"

namespace cordon {
namespace {

constexpr std::size_t kLongestSection = 1024;

bool is_space(char c) {
  return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

bool is_key_character(char c) {
  return is_letter(c) || (c >= '0' && c <= '9') || c == '-';
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  std::optional<GitConfig> parse() {
    if (rest_.starts_with("\xef\xbb\xbf")) rest_.remove_prefix(3);
    while (!rest_.empty()) {
      const char c = next();
      if (c == '#' || c == ';') {
        skip_line();
      } else if (!is_space(c) && !(c == '[' ? read_section() : read_entry(c))) {
        return std::nullopt;
      }
    }
    return std::move(entries_);
  }

 private:
  // The end of the text reads as a newline.
  char next() {
    if (rest_.starts_with("\r\n")) rest_.remove_prefix(1);
    if (rest_.empty()) return '\n';
    const char c = rest_.front();
    rest_.remove_prefix(1);
    return c;
  }

  void skip_line() {
    while (next() != '\n') {
    }
  }

  bool read_section() {
    section_.clear();
    char c = next();
    for (; is_key_character(c) || c == '.'; c = next()) section_ += c;
    section_ = to_lower(section_);
    return !section_.empty() && (c == ']' || read_subsection(c)) && section_.size() <= kLongestSection;
  }

  bool read_subsection(char c) {
    if (c != ' ' && c != '\t') return false;
    while (c == ' ' || c == '\t') c = next();
    if (c != '"') return false;
    section_ += '.';
    while ((c = next()) != '"') {
      if (c == '\\') c = next();
      if (c == '\n') return false;
      section_ += c;
    }
    return next() == ']';
  }

  bool read_entry(char c) {
    if (!is_letter(c) || section_.empty()) return false;
    std::string key;
    for (; is_key_character(c); c = next()) key += c;
    while (c == ' ' || c == '\t') c = next();
    GitConfigEntry& entry = entries_.emplace_back(GitConfigEntry{.name = section_ + "." + to_lower(key)});
    return c == '\n' || (c == '=' && read_value(entry.value.emplace()));
  }

  bool read_value(std::string& value) {
    bool quoted = false;
    std::string spaces;
    for (char c = next(); c != '\n'; c = next()) {
      if (!quoted && is_space(c)) {
        if (!value.empty()) spaces += c;
        continue;
      }
      if (!quoted && (c == '#' || c == ';')) {
        skip_line();
        break;
      }
      value += spaces;
      spaces.clear();
      if (c == '"') {
        quoted = !quoted;
      } else if (c != '\\') {
        value += c;
      } else if (c = next(); c != '\n') {
        const std::size_t escape = std::string_view("tbn\\\"").find(c);
        if (escape == std::string_view::npos) return false;
        value += "\t\b\n\\\""[escape];
      }
    }
    return !quoted;
  }

  std::string_view rest_;
  std::string section_;
  GitConfig entries_;
};

enum class ValueKind : std::uint8_t { any, url, remote, off, format, fixed };

struct HarmlessKey {
  std::string_view name;
  ValueKind kind = ValueKind::any;
  std::string_view value = {};  // the fixed one
};

constexpr auto kHarmlessKeys = std::to_array<HarmlessKey>({
    {"user.name"},
    {"user.email"},
    {"remote.*.url", ValueKind::url},
    {"remote.*.pushurl", ValueKind::url},
    {"remote.*.fetch"},
    {"remote.*.tagopt"},
    {"remote.*.prune"},
    {"remote.*.gh-resolved"},
    {"remote.pushdefault", ValueKind::remote},
    {"branch.*.remote", ValueKind::remote},
    {"branch.*.pushremote", ValueKind::remote},
    {"branch.*.merge"},
    {"branch.*.rebase"},
    {"branch.*.description"},
    {"branch.*.vscode-merge-base"},
    {"submodule.*.url", ValueKind::url},
    {"submodule.*.active"},
    {"pull.rebase"},
    {"pull.ff"},
    {"push.default"},
    {"push.autosetupremote"},
    {"fetch.prune"},
    {"init.defaultbranch"},
    {"merge.conflictstyle"},
    {"rerere.enabled"},
    {"gc.auto"},
    {"core.autocrlf"},
    {"core.eol"},
    {"core.filemode"},
    {"core.quotepath"},
    {"core.ignorecase"},
    {"core.whitespace"},
    {"core.logallrefupdates"},
    {"core.sparsecheckout"},
    {"core.sparsecheckoutcone"},
    {"index.sparse"},
    {"core.repositoryformatversion", ValueKind::format},
    {"diff.renames"},
    {"diff.algorithm"},
    {"rebase.autosquash"},
    {"rebase.autostash"},
    {"merge.ff"},
    {"color.ui"},
    {"advice.*"},
    {"commit.gpgsign", ValueKind::off},
    {"tag.gpgsign", ValueKind::off},
    {"filter.lfs.clean", ValueKind::fixed, "git-lfs clean -- %f"},
    {"filter.lfs.smudge", ValueKind::fixed, "git-lfs smudge -- %f"},
    {"filter.lfs.process", ValueKind::fixed, "git-lfs filter-process"},
    {"filter.lfs.required"},
    {"lfs.repositoryformatversion"},
    {"lfs.*.access", ValueKind::fixed, "basic"},
    {"lfs.*.locksverify"},
});

const HarmlessKey* find_key(const std::string& name) {
  const auto* key = std::ranges::find_if(kHarmlessKeys, [&](auto& row) { return wildcard_match(row.name, name); });
  return key == kHarmlessKeys.end() ? nullptr : key;
}

}  // namespace

GitConfig keep_sensitive(const GitConfig& config, const std::function<bool(const std::string&)>& may_be_planted) {
  std::set<std::string> names;
  for (const GitConfigEntry& entry : config) names.insert(entry.name);
  const auto is_harmless = [&](const GitConfigEntry& entry) {
    const HarmlessKey* key = find_key(entry.name);
    if (key == nullptr) return false;
    std::string value = entry.value.value_or("");
    if (key->kind == ValueKind::any) return true;
    if (key->kind == ValueKind::fixed) return value == key->value;
    if (key->kind == ValueKind::off) return value == "false";
    if (key->kind == ValueKind::format) return value == "0" || value == "1";
    if (key->kind == ValueKind::remote && (value == "." || names.contains("remote." + value + ".url"))) return true;
    // git would decode the escapes of a URL.
    if (value.starts_with("file:///") && !contains(value, "%")) value.erase(0, value.find("///") + 2);
    // git takes "@[host]" for the end of a host's name wherever it stands, and the rest for the path.
    return is_network_url(value) || (value.starts_with('/') && !contains(value, "[") && !may_be_planted(value));
  };
  GitConfig sensitive;
  std::ranges::remove_copy_if(config, std::back_inserter(sensitive), is_harmless);
  return sensitive;
}

bool is_set_at_creation(const GitConfigEntry& entry) {
  constexpr std::array kNames{"core.bare",         "core.symlinks",   "core.precomposeunicode",
                              "remote.*.promisor", "remote.*.mirror", "remote.*.partialclonefilter",
                              "submodule.active"};
  return matches_any(kNames, entry.name);
}

bool names_remote(const GitConfigEntry& entry) {
  const HarmlessKey* key = find_key(entry.name);
  return key != nullptr && key->kind == ValueKind::url;
}

std::optional<std::string> find_git_value(const GitConfig& config, std::string_view name) {
  const auto last = std::find_if(config.rbegin(), config.rend(), [&](auto& entry) { return entry.name == name; });
  return last == config.rend() ? std::nullopt : last->value;
}

std::size_t git_hash_size(std::string_view config) {
  const GitConfig entries = parse_git_config(config).value_or(GitConfig{});
  return find_git_value(entries, "extensions.objectformat") == "sha256" ? kSha256Size : kSha1Size;
}

bool is_network_url(std::string_view url) {
  const auto is_odd = [](char c) { return static_cast<unsigned char>(c) <= ' ' || c == 0x7f; };
  if (std::ranges::any_of(url, is_odd)) return false;
  const std::size_t scheme_end = url.find("://");
  const bool has_scheme = scheme_end != std::string_view::npos;
  const bool is_http = url.starts_with("https://") || url.starts_with("http://");
  if (has_scheme) {
    if (!is_http && !url.starts_with("ssh://") && !url.starts_with("git://")) return false;
    url.remove_prefix(scheme_end + 3);
  }
  std::string authority(url.substr(0, url.find(has_scheme ? '/' : ':')));
  // A user name is often an address, whose @ is escaped. In an ssh URL, git would decode that before it finds the host.
  if (const std::size_t at = authority.find("%40"); is_http && at != std::string::npos) {
    if (authority.find('@', at) != std::string::npos) authority.replace(at, 3, ".");
  }
  if (!has_scheme && (authority == url || contains(url, "::") || contains(url, ":-"))) return false;
  const auto is_plain = [](char c) { return is_key_character(c) || contains("._@:[]", {&c, 1}); };
  return !authority.empty() && std::ranges::all_of(authority, is_plain) && !authority.starts_with('-') &&
         !contains(authority, "@-") && !contains(authority, "[-");
}

std::optional<GitConfig> parse_git_config(std::string_view text) {
  if (text.size() > kLargestGitConfig || text.find('\0') != std::string_view::npos) return std::nullopt;
  return Parser(text).parse();
}

std::optional<std::string> git_config_objection(std::string_view before, std::string_view after,
                                                const std::function<bool(const std::string&)>& may_be_planted,
                                                const std::function<bool(const GitConfigEntry&)>& excused) {
  const auto old_config = parse_git_config(before);
  const auto new_config = parse_git_config(after);
  if (!old_config || !new_config) return "git's config could not be parsed";
  GitConfig was = keep_sensitive(*old_config, may_be_planted);
  GitConfig now = keep_sensitive(*new_config, may_be_planted);
  for (GitConfig* config : {&was, &now}) std::erase_if(*config, [&](auto& entry) { return excused && excused(entry); });
  // config.worktree is guarded like this file, so it may be switched on. Switching it off would drop its keys.
  const GitConfigEntry switched_on{"extensions.worktreeconfig", "true"};
  if (std::ranges::count(was, switched_on.name, &GitConfigEntry::name) == 0) std::erase(now, switched_on);
  const auto [old_entry, new_entry] = std::ranges::mismatch(was, now);
  if (old_entry == was.end() && new_entry == now.end()) return std::nullopt;
  const bool removed = new_entry == now.end() || (old_entry != was.end() && was.size() > now.size());
  const std::string& name = (removed ? old_entry : new_entry)->name;
  return (find_key(name) != nullptr ? "this value of " : "") + name + " is not known to run nothing";
}

}  // namespace cordon
