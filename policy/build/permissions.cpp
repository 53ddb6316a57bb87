#include "policy/build/permissions.h"

#include <sys/file.h>

#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/path.h"
#include "policy/profile/document.h"
#include "policy/profile/settings.h"

namespace cordon {
namespace {

constexpr std::array<std::string_view, 4> kKindNames{"path", "host", "endpoint", "command"};

const Origin kSavedApprovalOrigin{Origin::Kind::saved_approval};

struct Saved {
  std::string workspace;
  Permission permission;
};

Saved read_entry(const Node& node) {
  const auto kind = parse_approval_kind(node["kind"].text);
  Saved saved{node["workspace"].text,
              {kind.value_or(ApprovalKind::path), Operation::named(node["operation"].text), node["target"].text,
               node["directory"].is_true(), node["caller"].text}};
  const Permission& permission = saved.permission;
  const bool bad_path = kind == ApprovalKind::path &&
                        (!permission.target.starts_with('/') ||
                         (permission.operation != Operation::read && permission.operation != Operation::write));
  if (!kind || bad_path || saved.workspace.empty() || permission.target.empty())
    throw node.error("this approval is incomplete", "correct or remove it", "bad-approvals");
  return saved;
}

std::vector<Saved> read_saved(const std::string& file) {
  if (!exists(file)) return {};
  const Node root = parse_document(read_file(file, kMaxDocumentBytes),
                                   std::make_shared<const Source>(Source{file, kSavedApprovalOrigin}));
  if (root["version"].text != "1")
    throw root.error("its version is not 1", "upgrade cordon, or remove the file", "bad-approvals");
  std::vector<Saved> saved;
  for (const Node& node : root["approvals"].items) saved.push_back(read_entry(node));
  return saved;
}

std::string saved_text(const std::vector<Saved>& saved) {
  auto entries = nlohmann::ordered_json::array();
  for (const auto& [workspace, permission] : saved) {
    nlohmann::ordered_json entry{{"workspace", workspace},
                                 {"kind", approval_kind_name(permission.kind)},
                                 {"operation", permission.operation.name()},
                                 {"target", permission.target}};
    if (permission.directory) entry["directory"] = true;
    if (!permission.caller.empty()) entry["caller"] = permission.caller;
    entries.push_back(std::move(entry));
  }
  return nlohmann::ordered_json{{"version", 1}, {"approvals", entries}}.dump(2) + "\n";
}

// A symlink put there since would lead the grant elsewhere, and a $ would be taken for a variable.
bool can_be_granted(const Permission& permission) {
  return !contains(permission.target, "$") && canonical_path(permission.target) == permission.target &&
         is_directory(permission.target) == permission.directory;
}

}  // namespace

std::string_view approval_kind_name(ApprovalKind kind) {
  return kKindNames.at(static_cast<std::size_t>(kind));
}

std::optional<ApprovalKind> parse_approval_kind(std::string_view name) {
  const auto* found = std::ranges::find(kKindNames, name);
  return found == kKindNames.end() ? std::nullopt
                                   : std::optional(static_cast<ApprovalKind>(found - kKindNames.begin()));
}

Permission Permission::asked_by(const ApprovalRequest& request) {
  Permission permission{request.kind, request.operation, request.target};
  if (request.kind == ApprovalKind::path) {
    permission.operation = request.operation.only_reads() ? Operation::read : Operation::write;
    permission.directory = request.operation == Operation::list || request.operation == Operation::mkdir;
  } else if (request.kind != ApprovalKind::host) {
    permission.caller = request.asker.name;
  }
  return permission;
}

bool Permission::covers(const Permission& other) const {
  if (kind != ApprovalKind::path || other.kind != kind) return *this == other;
  if (operation != Operation::write && other.operation != Operation::read) return false;
  return directory ? is_within(other.target, target) : other.target == target && !other.directory;
}

std::string saved_approvals_file(const HostEnv& host) {
  return host.xdg("XDG_CONFIG_HOME") + "/cordon/approvals.json";
}

std::vector<Permission> load_saved_approvals(const HostEnv& host, const std::string& workspace) {
  std::vector<Permission> permissions;
  for (Saved& saved : read_saved(saved_approvals_file(host))) {
    if (saved.workspace == workspace) permissions.push_back(std::move(saved.permission));
  }
  return permissions;
}

void save_approval(const HostEnv& host, const std::string& workspace, const Permission& permission) {
  if (!is_utf8(workspace) || !is_utf8(permission.target))
    throw Error("approval-not-saved", "only UTF-8 names can be saved", "");
  make_directories(host.config_dir());
  const Fd lock = open_path(host.config_dir(), O_RDONLY | O_DIRECTORY);
  ::flock(lock.get(), LOCK_EX);
  const std::string file = canonical_path(saved_approvals_file(host));
  std::vector<Saved> saved = read_saved(file);
  std::erase_if(saved,
                [&](const Saved& old) { return old.workspace == workspace && permission.covers(old.permission); });
  saved.push_back({workspace, permission});
  const std::string text = saved_text(saved);
  if (text.size() > kMaxDocumentBytes) throw Error("approval-not-saved", file + " is full", "");
  replace_file(file, text);
}

void apply_saved_approvals(const HostEnv& host, Settings& settings) {
  if (!exists(saved_approvals_file(host))) return;
  NetworkSettings& network = settings.network;
  // Naming a host would close an open network to all the others.
  const bool open = network.block == false && network.allow_domains.empty() && network.network_profiles.empty();
  const std::string workspace = canonical_path(join_path(host.cwd, settings.workdir.value_or(".")));
  for (const Permission& permission : load_saved_approvals(host, workspace)) {
    if (permission.kind == ApprovalKind::host && !open)
      network.allow_domains.push_back({permission.target, kSavedApprovalOrigin});
    if (permission.kind != ApprovalKind::path || !can_be_granted(permission)) continue;
    settings.filesystem.grants.push_back({permission.target,
                                          permission.operation == Operation::read ? Access::read : Access::readwrite,
                                          !permission.directory, kSavedApprovalOrigin});
  }
}

}  // namespace cordon
