#include "policy/build/permissions.h"

#include <sys/file.h>

#include <algorithm>
#include <array>
#include <functional>

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/path.h"
#include "policy/build/build.h"
#include "policy/build/live_grants.h"
#include "policy/profile/document.h"
#include "policy/profile/settings.h"

namespace cordon {
namespace {

constexpr std::array<std::string_view, 4> kKindNames{"path", "host", "endpoint", "command"};

const Origin kSavedApprovalOrigin{Origin::Kind::saved_approval};

constexpr std::string_view kFlagKind = "flag";

struct Saved {
  std::string workspace;
  Allowance allowance;
};

std::optional<Allowance> read_allowance(const Node& node) {
  const std::string& target = node["target"].text;
  if (node["kind"].text == kFlagKind) {
    const LiveFlag* row = find_live_flag(node["flag"].text);
    if (row == nullptr || row->load == nullptr || (row->is_path && target.find_first_of("/@") != 0))
      return std::nullopt;
    return Allowance{{row->flag, target}};
  }
  const auto kind = parse_approval_kind(node["kind"].text);
  const Operation operation = Operation::named(node["operation"].text);
  const bool bad_path = kind == ApprovalKind::path &&
                        (!target.starts_with('/') || (operation != Operation::read && operation != Operation::write));
  if (!kind || bad_path || target.empty()) return std::nullopt;
  return Allowance::of({*kind, operation, target, node["directory"].is_true(), node["caller"].text});
}

Saved read_entry(const Node& node) {
  const std::optional<Allowance> allowance = read_allowance(node);
  if (!allowance || node["workspace"].text.empty())
    throw node.error("this approval is incomplete", "correct or remove it", "bad-approvals");
  return {node["workspace"].text, *allowance};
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
  for (const auto& [workspace, allowance] : saved) {
    if (!allowance.permission) {
      entries.push_back({{"workspace", workspace},
                         {"kind", kFlagKind},
                         {"flag", Fix{allowance.grant.flag}.text()},
                         {"target", allowance.grant.value}});
      continue;
    }
    const Permission& permission = *allowance.permission;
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

// Under a lock, since several runs may save at once.
void edit_saved(const HostEnv& host, const std::function<void(std::vector<Saved>&)>& edit) {
  make_directories(host.config_dir());
  const Fd lock = open_path(host.config_dir(), O_RDONLY | O_DIRECTORY);
  ::flock(lock.get(), LOCK_EX);
  const std::string file = canonical_path(saved_approvals_file(host));
  std::vector<Saved> saved = read_saved(file);
  edit(saved);
  const std::string text = saved_text(saved);
  if (text.size() > kMaxDocumentBytes) throw Error("approval-not-saved", file + " is full", "");
  replace_file(file, text);
}

void require_utf8(const std::string& workspace, const std::string& target) {
  if (!is_utf8(workspace) || !is_utf8(target)) throw Error("approval-not-saved", "only UTF-8 names can be saved", "");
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

Fix Permission::as_grant() const {
  if (kind != ApprovalKind::path) return kind == ApprovalKind::host ? Fix{Fix::allow_domain, target} : Fix{};
  if (operation == Operation::read) return {directory ? Fix::read : Fix::read_file, target};
  return {directory ? Fix::allow : Fix::allow_file, target};
}

bool Revocation::takes(const Fix& grant) const {
  // `--read FILE` is kept as `--read-file FILE`.
  return all || std::ranges::any_of(grants, [&](const Fix& named) {
           return named.value == grant.value && (named.flag == grant.flag || (access_of(named) != Access::none &&
                                                                              access_of(named) == access_of(grant)));
         });
}

bool Permission::covers(const Permission& other) const {
  if (kind != ApprovalKind::path || other.kind != kind) return *this == other;
  if (operation != Operation::write && other.operation != Operation::read) return false;
  return directory ? is_within(other.target, target) : other.target == target && !other.directory;
}

std::string saved_approvals_file(const HostEnv& host) {
  return host.xdg("XDG_CONFIG_HOME") + "/cordon/approvals.json";
}

std::vector<Allowance> load_saved(const HostEnv& host, const std::string& workspace) {
  std::vector<Allowance> allowances;
  for (Saved& saved : read_saved(saved_approvals_file(host))) {
    if (saved.workspace == workspace) allowances.push_back(std::move(saved.allowance));
  }
  return allowances;
}

std::vector<Permission> load_saved_approvals(const HostEnv& host, const std::string& workspace) {
  std::vector<Permission> permissions;
  for (const Allowance& allowance : load_saved(host, workspace)) {
    if (allowance.permission) permissions.push_back(*allowance.permission);
  }
  return permissions;
}

void save_approval(const HostEnv& host, const std::string& workspace, const Permission& permission) {
  require_utf8(workspace, permission.target);
  edit_saved(host, [&](std::vector<Saved>& saved) {
    std::erase_if(saved, [&](const Saved& old) {
      return old.workspace == workspace && old.allowance.permission && permission.covers(*old.allowance.permission);
    });
    saved.push_back({workspace, Allowance::of(permission)});
  });
}

void save_grants(const HostEnv& host, const std::string& workspace, const std::vector<Fix>& grants) {
  for (const Fix& grant : grants) {
    require_utf8(workspace, grant.value);
    const LiveFlag& row = *find_live_flag(grant.flag);
    if (row.load == nullptr || (row.is_path && contains(grant.value, "$")))
      throw Error("approval-not-saved", grant.text() + " cannot be saved",
                  "put it in a profile: `cordon profile init`");
  }
  edit_saved(host, [&](std::vector<Saved>& saved) {
    for (const Fix& grant : grants) {
      const auto is_it = [&](const Saved& old) { return old.workspace == workspace && old.allowance.grant == grant; };
      if (std::ranges::none_of(saved, is_it)) saved.push_back({workspace, {grant}});
    }
  });
}

std::vector<Allowance> remove_saved(const HostEnv& host, const std::string& workspace, const Revocation& revocation) {
  std::vector<Allowance> removed = load_saved(host, workspace);
  std::erase_if(removed, [&](const Allowance& each) { return !revocation.takes(each.grant); });
  if (removed.empty()) return removed;
  edit_saved(host, [&](std::vector<Saved>& saved) {
    std::erase_if(
        saved, [&](const Saved& old) { return old.workspace == workspace && revocation.takes(old.allowance.grant); });
  });
  return removed;
}

void apply_saved_approvals(const HostEnv& host, Settings& settings) {
  if (!exists(saved_approvals_file(host))) return;
  const std::string workspace = canonical_path(join_path(host.cwd, settings.workdir.value_or(".")));
  const bool in_sandbox = resolve_tier(settings) == Tier::sandbox;
  for (const auto& [grant, permission] : load_saved(host, workspace)) {
    // A container would refuse to start with a rule that it cannot keep.
    if (grant && (in_sandbox || permission || access_of(grant) != Access::none))
      find_live_flag(grant.flag)->load(settings, grant, kSavedApprovalOrigin);
  }
}

}  // namespace cordon
