#include "supervisor/approvals/webhook.h"

#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "policy/build/network_rules.h"
#include "policy/build/permissions.h"

namespace cordon {

std::string webhook_request_body(const ApprovalRequest& request, const std::string& run_id,
                                 const std::string& workspace) {
  return nlohmann::ordered_json{{"version", 1},
                                {"session_id", run_id},
                                {"workspace", bytes_to_json(workspace)},
                                {"kind", approval_kind_name(request.kind)},
                                {"operation", bytes_to_json(request.operation.name())},
                                {"target", bytes_to_json(request.target)},
                                {"asker", bytes_to_json(request.asker.text())},
                                {"reason", bytes_to_json(request.reason)}}
      .dump();
}

WebhookReply read_webhook_reply(int status, const std::string& body) {
  if (status / 100 != 2) return {.failure = "it answered with status " + std::to_string(status)};
  const std::string decision = text_member(parse_object(body), "decision");
  if (decision == "allow" || decision == "approve" || decision == "approved" || decision == "granted") return {true};
  if (decision == "deny" || decision == "denied") return {false};
  return {.failure = R"(its reply has no "decision" of "allow" or "deny")"};
}

Webhooks::Webhooks(const UpstreamChoice& upstream, const HostEnv& host) {
  NetworkPolicy policy;
  policy.upstream = upstream;
  resolve_parent_proxies(host, policy);
  // The user chose the address, so it may be on loopback.
  policy.open_ports.push_back({1, 65535, Origin::own("a webhook")});
  client_ = HttpClient::start(policy, host);
}

void Webhooks::post(const std::string& url, std::string body, Moment deadline, std::function<void(WebhookReply)> done) {
  const std::optional<Url> parsed = Url::parse(url);
  if (!parsed) return done({.failure = "its URL is malformed"});
  client_->send({"POST", *parsed, {{"Content-Type", "application/json"}}, std::move(body), deadline},
                [done](const HttpReply& reply) {
                  done(reply.failure.empty() ? read_webhook_reply(reply.status, reply.body)
                                             : WebhookReply{.failure = reply.failure});
                });
}

}  // namespace cordon
