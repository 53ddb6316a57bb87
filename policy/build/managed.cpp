#include "policy/build/managed.h"

#include <pwd.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/path.h"
#include "base/sha256.h"
#include "base/wildcard.h"
#include "policy/build/network_rules.h"
#include "policy/profile/check.h"
#include "policy/profile/edit.h"
#include "policy/profile/json.h"
#include "policy/profile/otlp_settings.h"
#include "policy/profile/profile.h"
#include "policy/profile/project.h"
#include "policy/rules/waivers.h"

namespace cordon {
namespace {

constexpr std::size_t kMostFiles = 100;
constexpr std::size_t kMostEntries = 1000;
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

[[noreturn]] void refuse(const std::string& cause) {
  throw Error("managed-policy-invalid", cause, "nothing runs until this machine's administrator mends it");
}

const std::vector<Node>& entries(const Node& list) {
  if (list.items.size() > kMostEntries)
    throw list.error(fmt::format("{} has more than {} entries", list.key, kMostEntries), "use wildcards or ranges");
  return list.items;
}

std::optional<Strings> words(const Node& list, const Strings& known = {}) {
  if (!list) return std::nullopt;
  Strings values;
  for (const Node& item : entries(list)) {
    if (!known.empty() && std::ranges::count(known, item.text) == 0) {
      const auto near = nearest(item.text, known);
      throw item.error(fmt::format("{} cannot hold \"{}\"", list.key, item.text),
                       near ? "did you mean \"" + *near + "\"?" : "write one of: " + join(known, ", "));
    }
    values.push_back(item.text);
  }
  return values;
}

Strings waiver_names() {
  Strings names{"limits"};
  for (const GuaranteeInfo& info : kGuarantees) names.emplace_back(info.name);
  return names;
}

std::optional<PortSet> ports(const Node& list) {
  if (!list) return std::nullopt;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges;
  for (const Node& item : entries(list)) {
    ranges.emplace_back(parse_unsigned((item.items.empty() ? item : item.items.front()).text).value_or(0),
                        parse_unsigned((item.items.empty() ? item : item.items.back()).text).value_or(0));
    if (ranges.back().first > ranges.back().second)
      throw item.error("a range of ports ends before it starts", "write [first, last]");
  }
  std::ranges::sort(ranges);
  PortSet set;
  std::uint64_t port = 0;
  for (const auto& [first, last] : ranges) {
    for (port = std::max(port, first); port <= last; ++port) set.insert(set.end(), static_cast<std::uint16_t>(port));
  }
  return set;
}

std::vector<HostPattern> hosts(const Node& list) {
  std::vector<HostPattern> patterns;
  for (const Node& item : entries(list)) {
    const auto pattern = HostPattern::parse(trim(item.text));
    if (!pattern)
      throw item.error("\"" + item.text + "\" is not a host",
                       "write example.com, *.example.com, example.com:443 or 10.0.0.0/8");
    patterns.push_back(*pattern);
  }
  return patterns;
}

std::optional<std::vector<HostPattern>> allowed_hosts(const Node& network) {
  if (!network["allow_domain"] && !network["network_profiles"]) return std::nullopt;
  std::vector<HostPattern> patterns = hosts(network["allow_domain"]);
  NetworkSettings listed{.upstream = {.bypass = {"*"}}};
  for (const std::string& name : words(network["network_profiles"], network_profile_names()).value_or(Strings{}))
    listed.network_profiles.push_back({name});
  for (const HostRule& rule : resolve_network(listed, {}, false).allowed) patterns.push_back(rule.pattern);
  return patterns;
}

class Reader {
 public:
  Reader(const Account& account, bool on_this_host, Ceiling& ceiling)
      : account_(account), on_this_host_(on_this_host), ceiling_(ceiling) {}

  void add(const std::string& path, const std::string& text) {
    try {
      const Origin origin{Origin::Kind::managed, path};
      Node document = parse_document(text, std::make_shared<const Source>(Source{path, origin}));
      check_document(document, managed_shape());
      ManagedFile file{.path = path, .sha256 = sha256_hex(text), .message = document["message"].text};
      file.modes = words(document["modes"]);
      file.tiers = words(document["tiers"]);
      file.waivers = words(document["waive"], waiver_names());
      file.forbidden = words(document["forbid"], feature_names()).value_or(Strings{});
      read_filesystem(document["filesystem"], file);
      read_network(document["network"], file);
      read_audit(document["audit"], file);
      if (Node* otlp = find_member(document, {"audit", "otlp"})) remove_member(*otlp, "headers");
      file.rules_json = node_json(document).dump();
      ceiling_.files.push_back(std::move(file));
    } catch (const Error& error) {
      throw Error("managed-policy-invalid", error.what(), error.remedy());
    }
  }

 private:
  std::string expand(const Node& item, const std::string& text) const {
    const HostEnv names{.variables = {{"USER", account_.user}},
                        .home = account_.home,
                        .uid = static_cast<uid_t>(parse_unsigned(account_.uid).value_or(0))};
    const auto expanded = contains(text, "$XDG_") || contains(text, "${XDG_") || contains(text, "NONO_")
                              ? std::nullopt
                              : expand_variables(text, names, account_.project, "");
    if (!expanded || (text.starts_with('~') && expanded->starts_with('~')))
      throw item.error(item.text + " names a variable that a user could set",
                       "use only ~, $HOME, $USER, $UID and $WORKDIR");
    return *expanded;
  }

  // As written, with its variables expanded.
  PathPattern pattern(const Node& item) const {
    const std::string& written = item.text;
    // Such a rule would hide nothing, and nobody would see why.
    if (trim(written) != written || written.starts_with(kNoBreakSpace) || written.ends_with(kNoBreakSpace))
      throw item.error("\"" + written + "\" starts or ends with a space", "remove it, or write ? in its place");
    const std::string text = has_wildcard(written) && !contains(written, "/") ? "**/" + written : written;
    const std::size_t wildcard = text.find_first_of("*?[");
    const std::size_t split_at = wildcard == std::string::npos ? text.size() : text.rfind('/', wildcard) + 1;
    Strings segments = split(expand(item, text.substr(split_at)), '/');
    std::erase(segments, ".");
    if (std::ranges::count(segments, "..") > 0) throw item.error(written + " has .. after a wildcard", "leave it out");
    return PathPattern(lexical_path(join_path(account_.project, expand(item, text.substr(0, split_at)))),
                       std::move(segments));
  }

  // A user's symlink may move what is denied, but never what is allowed.
  PathPattern resolved(const PathPattern& written, bool denies) const {
    if (!on_this_host_) return written;
    const CanonicalPath traced = trace_path(written.root());
    const auto is_roots = [](const std::string& link) {
      const auto folder = status_of(std::string(parent_path(link)));
      return link_status_of(link).value_or(FileStatus{.st_uid = 1}).st_uid == 0 && folder && folder->st_uid == 0;
    };
    if (!denies && !std::ranges::all_of(traced.links, is_roots)) return written;
    return PathPattern(traced.path, split(written.text().substr(written.root().size()), '/'));
  }

  std::vector<PathPattern> denials(const Node& list, std::vector<Sourced>& rules) const {
    std::vector<PathPattern> patterns;
    for (const Node& item : entries(list)) {
      const PathPattern written = pattern(item);
      rules.push_back({written.text(), item.source->origin});
      patterns.push_back(resolved(written, true));
    }
    return patterns;
  }

  std::optional<std::vector<PathPattern>> limit(const Node& list) const {
    if (!list) return std::nullopt;
    std::vector<PathPattern> patterns;
    for (const Node& item : entries(list))
      patterns.push_back(item.text.starts_with('@') ? PathPattern(item.text) : resolved(pattern(item), false));
    return patterns;
  }

  void read_filesystem(const Node& node, ManagedFile& file) {
    file.hidden = denials(node["deny"], ceiling_.hide);
    file.protect = denials(node["protect"], ceiling_.protect);
    file.writable = limit(node["writable"]);
    file.sockets = limit(node["unix_sockets"]);
  }

  static void read_network(const Node& node, ManagedFile& file) {
    file.hosts = allowed_hosts(node);
    file.denied_hosts = hosts(node["deny_domain"]);
    file.open_ports = ports(node["open_port"]);
    file.listen_ports = ports(node["listen_port"]);
    file.connect_ports = ports(node["connect_port"]);
  }

  void read_audit(const Node& node, ManagedFile& file) {
    constexpr std::size_t kKeyIdLength = 64;
    for (const Node& id : node["key_ids"].items) {
      if (id.text.size() != kKeyIdLength || id.text.find_first_not_of("0123456789abcdef") != std::string::npos)
        throw id.error("\"" + id.text + "\" is not a key's id", "copy the keyid from `cordon audit key --json`");
    }
    file.signers = words(node["key_ids"]);
    file.audit_required = node["required"].is_true() || node["sign_key"] || node["otlp"] || file.signers;
    const auto conflict = [](const Node& key) {
      return key.error("an earlier file sets another audit." + key.key, "set it in one file");
    };
    if (const Node& key = node["sign_key"]) {
      const std::string path = absolute_setting(key, account_.home);
      if (ceiling_.sign_key.value_or(path) != path) throw conflict(key);
      ceiling_.sign_key = path;
      file.sign_key = path;
      ceiling_.hide.push_back({path, Origin::own("the managed signing key")});
    }
    if (const Node& otlp = node["otlp"]) {
      OtlpSettings settings = read_otlp_settings(otlp, account_.home);
      settings.managed = true;
      if (ceiling_.otlp && *ceiling_.otlp != settings) throw conflict(otlp);
      for (const std::string& secret : secret_files(settings, file.path))
        ceiling_.hide.push_back({secret, Origin::own("the collector's login")});
      ceiling_.otlp = std::make_shared<const OtlpSettings>(std::move(settings));
    }
  }

  const Account& account_;
  bool on_this_host_;
  Ceiling& ceiling_;
};

// False only if there is surely no such name.
bool is_present(const std::string& path) {
  if (link_status_of(path)) return true;
  if (errno != ENOENT) refuse("cannot look for " + path + ": " + errno_text(errno));
  return false;
}

void require_roots_alone(const std::string& path) {
  const auto status = status_of(path);
  if (!status) refuse("cannot read " + path + ": " + errno_text(errno));
  if (status->st_uid != 0 || (status->st_mode & (S_IWGRP | S_IWOTH)) != 0)
    refuse(path + " must belong to root, and be writable by nobody else");
}

Strings managed_paths() {
  const std::string top = kManagedDirectory;
  const std::string more = top + "/policy.d";
  Strings paths;
  if (!is_present(top)) return paths;
  if (is_present(top + "/policy.json")) paths.push_back(top + "/policy.json");
  if (is_present(more)) {
    require_roots_alone(more);
    if (!open_path(more, O_RDONLY | O_DIRECTORY)) refuse("cannot read " + more + ": " + errno_text(errno));
    Strings names = list_directory(more);
    std::ranges::sort(names);
    for (const std::string& name : names) {
      if (!name.starts_with('.') && (to_lower(name).ends_with(".json") || to_lower(name).ends_with(".jsonc")))
        paths.push_back(join_path(more, name));
    }
  }
  if (paths.size() > kMostFiles) refuse(fmt::format("{} holds more than {} files", more, kMostFiles));
  if (!paths.empty()) require_roots_alone(top);
  return paths;
}

}  // namespace

Account account_of(const HostEnv& host, const std::string& workspace) {
  Account account{host.home, std::to_string(host.uid), std::to_string(host.uid), project_top(host, workspace)};
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer{};
  if (::getpwuid_r(host.uid, &entry, buffer.data(), buffer.size(), &found) != 0 || found == nullptr) return account;
  account.user = entry.pw_name;
  if (entry.pw_dir[0] == '/') account.home = canonical_path(entry.pw_dir);
  return account;
}

std::shared_ptr<const Ceiling> load_ceiling(const HostEnv& host, const std::string& workspace) {
  const Strings paths = managed_paths();
  if (paths.empty()) return nullptr;
  const Account account = account_of(host, workspace);
  auto ceiling = std::make_shared<Ceiling>(Ceiling{.home = account.home, .user = account.user});
  Reader reader(account, true, *ceiling);
  for (const std::string& path : paths) {
    require_roots_alone(path);
    require_roots_alone(std::string(parent_path(canonical_path(path))));
    const auto text = try_read_file(path, kMaxDocumentBytes);
    if (!text)
      refuse("cannot read " + path + ": " + (errno == EINVAL ? "it is not a regular file" : errno_text(errno)));
    reader.add(path, *text);
  }
  return ceiling;
}

Ceiling read_ceiling(const std::string& path, const std::string& text, const Account& account, bool on_this_host) {
  Ceiling ceiling{.home = account.home, .user = account.user};
  Reader(account, on_this_host, ceiling).add(path, text);
  return ceiling;
}

}  // namespace cordon
