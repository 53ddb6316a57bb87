#include "policy/build/policy_json.h"

#include <nlohmann/json.hpp>

#include "policy/build/network_report.h"
#include "policy/build/rights.h"
#include "policy/build/toolchain_rules.h"
#include "policy/rules/git_access.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

// JSON holds only UTF-8; other bytes are written as \xNN.
std::string text(const std::string& bytes) {
  return is_utf8(bytes) ? bytes : printable(bytes);
}

Json texts(const Strings& values) {
  Json list = Json::array();
  for (const std::string& value : values) list.push_back(text(value));
  return list;
}

Json restrictions_json(const FilePolicy& files, bool hiding) {
  Json list = Json::array();
  for (const Restriction& rule : files.restrictions) {
    if (rule.hides != hiding) continue;
    Json& entry = list.emplace_back(Json::object());
    entry["path"] = text(rule.pattern.text());
    entry["origin"] = text(rule.origin.text());
    if (!rule.exceptions.empty()) entry["except"] = texts(rule.exceptions);
  }
  return list;
}

Json grants_json(const FilePolicy& files) {
  Json list = Json::array();
  for (const Grant& grant : files.grants) {
    Json& entry = list.emplace_back(Json::object());
    entry["path"] = text(grant.path);
    entry["access"] = access_name(grant.access);
    entry["origin"] = text(grant.origin.text());
  }
  return list;
}

Json sockets_json(const FilePolicy& files) {
  constexpr std::array kScopes{"file", "directory", "subtree"};
  Json list = Json::array();
  for (const SocketGrant& grant : files.sockets) {
    list.push_back({{"path", text(grant.path)},
                    {"scope", kScopes.at(static_cast<std::size_t>(grant.scope))},
                    {"bind", grant.bind},
                    {"origin", text(grant.origin.text())}});
  }
  return list;
}

Json git_json(const Policy& policy) {
  const GitAccess access = policy.git_access ? *policy.git_access : GitAccess{};
  Json remotes = Json::array();
  for (const GitRemote& remote : access.remotes) {
    remotes.push_back({{"url", text(remote_text(remote.url))},
                       {"use", remote.takes_pushes ? "push" : "fetch"},
                       {"accepted", remote.accepted}});
  }
  return {{"signs_as", access.signs() ? Json(text(access.signing.value().identity.text())) : Json()},
          {"remotes", remotes},
          {"push", texts(push_globs(policy))}};
}

}  // namespace

Strings writable_roots(const Policy& policy) {
  Strings roots;
  for (const Grant& grant : policy.files.grants) {
    if (includes(grant.access, Access::write) && grant.kind != GrantKind::device && grant.path != policy.tmpdir) {
      roots.push_back(grant.path);
    }
  }
  return roots;
}

Json policy_json(const Policy& policy, const HostAbilities& host, const Guarantees& guarantees) {
  Json result = Json::object();
  result["mode"] = mode_name(policy.mode);
  result["mode_source"] = text(policy.mode_origin.text());
  result["tier"] = tier_name(policy.tier);
  result["confined"] = policy.confined();
  result["profile"] = text(policy.profile);
  result["workspace_root"] = text(policy.workspace);
  result["writable_roots"] = texts(writable_roots(policy));
  result["watch"] = watch_name(policy.watch);
  result["landlock_abi"] = host.landlock_abi;
  result["guarantees"] = guarantee_names(guarantees, Standing::enforced);
  result["waived"] = guarantee_names(guarantees, Standing::waived);
  result["grants"] = grants_json(policy.files);
  result["list_ancestors"] = !policy.files.listed_above.empty();
  result["protect"] = restrictions_json(policy.files, false);
  result["hide"] = restrictions_json(policy.files, true);
  Strings masks;
  for (const Restriction& rule : policy.files.restrictions) {
    if (rule.substitute == Substitute::masked) masks.push_back(rule.pattern.text());
  }
  result["mask"] = texts(masks);
  result["copies"] = texts(copied_files(policy.files));
  result["unix_sockets"] = sockets_json(policy.files);
  result["network"] = network_json(policy.network);
  result["git"] = git_json(policy);
  result["withheld_variables"] = texts(policy.withheld_variables);
  Json& tools = result["tools"] = Json::array();
  for (const auto& entry : policy.commands.tools) tools.push_back(text(entry.first));
  result["capability_elevation"] = policy.approvals.capability_elevation;
  result["rollback"] = policy.rollback.enabled;
  if (policy.rights) result["rights"] = rights_json(*policy.rights);
  return result;
}

std::string policy_json_text(const Policy& policy, const HostAbilities& host, const Guarantees& guarantees) {
  return policy_json(policy, host, guarantees).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace cordon
