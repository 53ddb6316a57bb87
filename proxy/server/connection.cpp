#include "proxy/server/connection.h"

#include <fmt/format.h>

#include "audit/redact.h"
#include "policy/rules/commands.h"

namespace cordon::proxy {
namespace {

// Any local process can connect, so those without a token must not be able to fill the disk.
constexpr std::size_t kMostStrangersRecorded = 100;
constexpr std::size_t kLongestShownText = 1024;

std::string shown(const std::string& text) {
  return without_phantom_keys(text).substr(0, kLongestShownText);
}

// No flag widens a tool's policy.
std::string explanation(const Attempt& attempt, const Refusal& refusal, const std::string& tool) {
  const Verdict& verdict = refusal.verdict();
  std::string text = refusal.is_upstream_fault() ? "cordon could not reach " : "cordon refused ";
  text += attempt.target.empty() ? "the request" : shown(attempt.target);
  text += fmt::format(": {} [{}]", verdict.reason, rule_name(verdict.rule));
  if (verdict.fix)
    text += "; to allow it, " +
            (tool.empty() ? "run cordon with " + shown(verdict.fix.text()) : "widen the policy of the tool " + tool);
  return printable(text);
}

}  // namespace

Connection::~Connection() {
  if (client_) --client_->connections;
}

void Connection::belongs_to(ClientPointer client) {
  if (client == client_) return;
  if (client_) --client_->connections;
  client_ = std::move(client);
  const std::size_t most = limits().connections - limits().connections / 4;
  if (++client_->connections > most) {
    surplus_ = true;
    throw Refusal(503, Rule::too_many_connections, fmt::format("a sandbox may hold {} connections at once", most));
  }
}

Task<Verdict> Connection::ask(const Verdict& verdict, ApprovalKind kind, const ApprovalRoute& route) {
  const Approver& approver = services.options.approver;
  if (!approver) throw Refusal(verdict);
  ApprovalRequest request;
  request.kind = kind;
  request.operation = kind == ApprovalKind::host ? Operation::connect : attempt.operation;
  request.target = kind == ApprovalKind::host ? attempt.server->text() : without_phantom_keys(attempt.target);
  request.asker.name = client_->name;
  request.reason = verdict.reason;
  if (kind == ApprovalKind::endpoint && !attempt.query.empty())
    request.reason += "; its query is " + shown(redact_url(attempt.query));
  request.route = route;
  const std::function<void(std::function<void(bool)>)> put = [&](std::function<void(bool)> reply) {
    approver(request, std::move(reply));
  };
  Verdict answer = verdict;
  answer.allowed = co_await services.loop.answer_of(put);
  if (!answer.allowed) {
    answer.reason += ", and it was not approved";
    throw Refusal(answer);
  }
  answer.rule = Rule::approved;
  answer.reason = "approved on request";
  answer.fix = {};
  co_return answer;
}

Task<Verdict> Connection::admit_host(const HostPort& server) {
  attempt.server = server;
  const Verdict verdict = host_verdict(policy(), server);
  listed_server = verdict.allowed ? std::optional(server) : std::nullopt;
  if (verdict.allowed) co_return verdict;
  attempt.operation = Operation::connect;
  attempt.target = server.text();
  if (!verdict.approvable || !policy().ask_for_hosts) throw Refusal(verdict);
  const ApprovalRoute usual;
  co_return co_await ask(verdict, ApprovalKind::host, usual);
}

Task<Verdict> Connection::admit_request(const RequestVerdict& decided) {
  if (decided.verdict.allowed) co_return decided.verdict;
  if (!decided.verdict.approvable) throw Refusal(decided.verdict);
  co_return co_await ask(decided.verdict, ApprovalKind::endpoint, decided.approval);
}

Event Connection::event(bool allowed, const Verdict& verdict) const {
  Event line("network");
  line.flag("allowed", allowed)
      .text("operation", attempt.operation.name().substr(0, 32))
      .text("target", shown(attempt.target));
  if (attempt.server) line.text("host", attempt.server->host.name).number("port", attempt.server->port);
  line.text(allowed && !verdict.allowed ? "error" : "rule", rule_name(verdict.rule));
  if (!verdict.allowed) line.text("reason", verdict.reason);
  if (!verdict.origin.text().empty()) line.text("origin", verdict.origin.text());
  if (verdict.fix) line.text("fix", shown(verdict.fix.text()));
  if (client_) line.text("client", client_->name);
  if (!attempt.credential.empty()) line.text("service", attempt.credential);
  return line;
}

void Connection::record_allowed(const Verdict& verdict, const Upstream* upstream) {
  if (services.options.events == nullptr) return;
  Event line = event(true, verdict);
  if (upstream != nullptr && upstream->parent != nullptr) line.text("via", upstream->parent->server.text());
  if (upstream != nullptr && upstream->parent == nullptr) line.text("address", upstream->address.text());
  services.options.events->record(line);
}

void Connection::record_refused(const Refusal& refusal) {
  if (!client_ && ++services.strangers_recorded > kMostStrangersRecorded) return;
  const ProxyOptions& options = services.options;
  const bool denied = !refusal.is_upstream_fault();
  if (options.events != nullptr) options.events->record(event(!denied, refusal.verdict()));
  const auto& report = denied ? options.on_denial : options.on_failure;
  if (!client_ || !report || attempt.target.empty()) return;
  Denial denial{attempt.operation, shown(attempt.target), refusal.verdict()};
  denial.verdict.fix.value = shown(denial.verdict.fix.value);
  report(client_->name, denial);
}

Task<> Connection::answer(const Refusal& refusal, bool keep_open) {
  const bool is_tool = client_ && !services.options.standalone && client_->name != kSessionCaller;
  const std::string message = explanation(attempt, refusal, is_tool ? client_->name : "");
  Head response;
  response.status = refusal.status();
  response.reason = message;  // of a refused CONNECT, most clients show this alone
  response.set("Content-Type", "text/plain; charset=utf-8");
  response.set("Content-Length", std::to_string(message.size() + 1));
  response.set("X-Content-Type-Options", "nosniff");
  response.set("X-Cordon-Rule", rule_name(refusal.verdict().rule));
  response.set("Connection", keep_open ? "keep-alive" : "close");
  if (response.status == 407) response.set("Proxy-Authenticate", "Basic realm=\"cordon\"");
  std::erase_if(response.reason, [](unsigned char c) { return c >= 0x80; });
  const std::string text =
      response.serialise() + (attempt.operation == Operation::request("HEAD") ? "" : message + "\n");
  co_await stream.write(text);
}

}  // namespace cordon::proxy
