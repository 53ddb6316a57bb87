#include "supervisor/sessions/allow_protocol.h"

#include <algorithm>

#include "supervisor/sessions/control_socket.h"

namespace cordon {
namespace {

constexpr std::size_t kRefusalFields = 9;

Strings with_grants(Strings fields, const LiveGrants& grants) {
  for (const LiveGrant& grant : grants) fields.insert(fields.end(), {Fix{grant.flag}.text(), grant.value});
  return fields;
}

GrantReply call_for_grants(int control, const Strings& request) {
  GrantReply reply;
  Strings fields = call_control(control, request);
  for (; fields[0] == "grant" && fields.size() >= 4; fields = call_control(control, {})) {
    const auto lasting = std::min(parse_unsigned(fields[2]).value_or(0), static_cast<std::uint64_t>(Lasting::next_run));
    reply.grants.push_back({fields[1], static_cast<Lasting>(lasting), fields[3]});
  }
  fields.resize(3);
  reply.workspace = fields[1];
  reply.restart = fields[2];
  return reply;
}

}  // namespace

Strings RefusalText::to_fields() const {
  return with_grants({"refusal", operation, target, rule, reason, origin, std::to_string(count), fix, command}, grants);
}

std::optional<RefusalText> RefusalText::from_fields(const Strings& fields) {
  if (fields.size() < kRefusalFields || fields[0] != "refusal") return std::nullopt;
  return RefusalText{fields[1], fields[2], fields[3],
                     fields[4], fields[5], parse_unsigned(fields[6]).value_or(1),
                     fields[7], fields[8], grants_from(fields, kRefusalFields).value_or(LiveGrants{})};
}

void GrantReply::send(int client) const {
  for (const GrantText& grant : grants) {
    if (!send_message(client, {"grant", grant.text, std::to_string(static_cast<int>(grant.lasting)), grant.note}))
      return;
  }
  send_message(client, {"done", workspace, restart});
}

std::optional<LiveGrants> grants_from(const Strings& fields, std::size_t first) {
  if (fields.size() < first || (fields.size() - first) % 2 != 0) return std::nullopt;
  LiveGrants grants;
  for (std::size_t i = first; i < fields.size(); i += 2) {
    const LiveFlag* row = find_live_flag(fields[i]);
    if (row == nullptr) return std::nullopt;
    grants.push_back({row->flag, fields[i + 1]});
  }
  return grants;
}

GrantReply send_allow(int control, const LiveGrants& grants, bool always) {
  return call_for_grants(control, with_grants({"allow", always ? "always" : "run"}, grants));
}

GrantReply send_revoke(int control, const Revocation& revocation) {
  return call_for_grants(control, with_grants({"revoke", revocation.all ? "all" : "some"}, revocation.grants));
}

GrantReply query_grants(int control) {
  return call_for_grants(control, {"grants"});
}

std::vector<RefusalText> query_refusals(int control) {
  std::vector<RefusalText> refusals;
  for (Strings request{"refusals"}; auto row = RefusalText::from_fields(call_control(control, request));
       request.clear())
    refusals.push_back(std::move(*row));
  return refusals;
}

}  // namespace cordon
