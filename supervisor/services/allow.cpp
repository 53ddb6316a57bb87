// What `cordon allow` asks of a run.
#include <algorithm>
#include <iterator>

#include "audit/redact.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/build/remedy.h"
#include "supervisor/hooks/model_notes.h"
#include "supervisor/hooks/words.h"
#include "supervisor/live_policy.h"
#include "supervisor/request.h"
#include "supervisor/routine_denials.h"

namespace cordon {
namespace {

constexpr std::size_t kMostListedRefusals = 40;
constexpr std::size_t kLongestCommandLine = std::size_t{1} << 20;

bool holds(const LiveGrants& grants, const LiveGrant& grant) {
  return std::ranges::count(grants, grant) > 0;
}

// This process's own command line, with more flags. They go last, so that they override.
std::string restart_command(const PreparedRun& run, const LiveGrants& grants) {
  const std::string own = try_read_file("/proc/self/cmdline", kLongestCommandLine).value_or("");
  Strings words;
  for (std::size_t start = 0, end = 0; (end = own.find('\0', start)) != std::string::npos; start = end + 1)
    words.push_back(own.substr(start, end - start));
  Strings command = run.options.argv;
  if (words.size() > command.size() && std::equal(command.rbegin(), command.rend(), words.rbegin()) &&
      words[words.size() - command.size() - 1] != "--shell") {
    words.resize(words.size() - command.size());
  } else {
    command.clear();
  }
  if (!words.empty() && words.back() == "--") words.pop_back();
  const auto opens_network = [](const LiveGrant& each) {
    return each.flag == Fix::allow_domain || each.flag == Fix::allow_net;
  };
  if (std::ranges::any_of(grants, opens_network)) std::erase(words, "--block-net");
  return "cd " + shell_word(run.host.cwd) + " && " + shell_line(redact_argv(words)) +
         (grants.empty() ? "" : " " + flags_text(grants)) +
         (command.empty() ? "" : " -- " + shell_line(redact_argv(command)));
}

LivePolicy& live_policy(const Session& session) {
  if (session.policy.tier == Tier::sandbox) return session.service<LivePolicy>();
  throw Error("run-not-widened", "that run is not confined by a sandbox", "", 1);
}

Event grant_event(std::string_view type, const LiveGrant& grant, Lasting lasting) {
  Event event(type);
  event.text("flag", Fix{grant.flag}.text()).text("value", grant.value);
  return event.text("scope", lasting == Lasting::run ? "run" : "always");
}

GrantReply allow(const Session& session, const LiveGrants& typed, bool always) {
  LivePolicy& live = live_policy(session);
  const Policy& before = live.current();
  const LiveGrants asked = settle_grants({before, session.host, session.writable}, typed);
  LiveGrants for_restart = live.grants();
  std::ranges::copy_if(asked, std::back_inserter(for_restart), [&](auto& each) { return !holds(live.grants(), each); });
  const std::string restart = restart_command(session.run, for_restart);
  const LiveGrants earlier = live.grants();
  LiveGrants grants = earlier;
  GrantReply reply{.workspace = session.run.project};
  for (const LiveGrant& grant : asked) {
    const std::string why = why_restart(before, grant);
    if (!why.empty() && !always)
      throw Error("needs-restart", grant.text() + " cannot take effect now: " + why, "restart: " + restart, 1);
    if (why.empty() && !holds(grants, grant)) grants.push_back(grant);
    const Lasting lasting = !why.empty() ? Lasting::next_run : always ? Lasting::always : Lasting::run;
    reply.grants.push_back({grant.text(), lasting, why.empty() ? missing_part(before, grant) : why});
    if (!reply.grants.back().note.empty()) reply.restart = restart;
  }
  try {
    live.set(grants);
  } catch (const Error& error) {
    throw Error(error.code(), error.what(), "restart: " + restart, 1);
  }
  try {
    if (always) save_grants(session.host, session.run.project, asked);
  } catch (const Error&) {
    live.set(earlier);
    throw;
  }
  for (std::size_t i = 0; i < asked.size(); ++i) {
    const auto& [text, lasting, note] = reply.grants[i];
    const bool now = lasting != Lasting::next_run;
    session.log.record(grant_event("grant", asked[i], lasting)
                           .flag("live", now)
                           .list("rights", now ? right_texts(asked[i]) : Strings{}));
    if (now) tell_model(session, "the user has allowed " + text + (note.empty() ? "" : " (" + note + ")") + ".");
  }
  return reply;
}

std::string what_stays(const LiveGrant& grant) {
  const bool of_files = access_of(grant) != Access::none || grant.flag == Fix::bypass_protection;
  return of_files ? "a file that is already open stays open" : "a connection that is already open may stay open";
}

GrantReply revoke(const Session& session, const Revocation& revocation) {
  LivePolicy& live = live_policy(session);
  std::vector<Allowance> ended;
  LiveGrants kept;
  for (const LiveGrant& grant : live.grants()) {
    if (revocation.takes(grant)) {
      ended.push_back({grant});
    } else {
      kept.push_back(grant);
    }
  }
  live.set(kept);
  if (ApprovalQueue* queue = session.control.approvals())
    std::ranges::transform(queue->forget(revocation), std::back_inserter(ended), Allowance::of);
  GrantReply reply{.workspace = session.run.project};
  const auto note_revoked = [&](const Allowance& each, Lasting lasting, const std::string& note) {
    reply.grants.push_back({each.text(), lasting, note});
    session.log.record(each.grant ? grant_event("revoke", each.grant, lasting)
                                  : Event("revoke").argv("approval", {"sh", "-c", each.text()}));
  };
  for (const Allowance& each : ended) {
    note_revoked(each, Lasting::run, each.grant ? what_stays(each.grant) : "");
    tell_model(session, "the user has taken back " + each.text() + ".");
  }
  for (const Allowance& each : remove_saved(session.host, session.run.project, revocation)) {
    const auto twin = std::ranges::find(reply.grants, each.text(), &GrantText::text);
    if (twin != reply.grants.end()) {
      twin->lasting = Lasting::always;
    } else {
      note_revoked(each, Lasting::next_run, each.grant ? "a run that began with it keeps it until it ends" : "");
    }
  }
  return reply;
}

GrantReply list_grants(const Session& session) {
  GrantReply reply{.workspace = session.run.project};
  const auto add = [&](const std::string& text, Lasting lasting) {
    if (std::ranges::count(reply.grants, text, &GrantText::text) == 0) reply.grants.push_back({text, lasting});
  };
  for (const Allowance& each : load_saved(session.host, session.run.project)) add(each.text(), Lasting::always);
  for (const LiveGrant& grant : live_policy(session).grants()) add(grant.text(), Lasting::run);
  if (const ApprovalQueue* queue = session.control.approvals()) {
    for (const Permission& permission : queue->for_run()) add(Allowance::of(permission).text(), Lasting::run);
  }
  return reply;
}

// Whether a grant since then has made a refusal a thing of the past.
bool is_allowed_now(const Denial& denial, const Policy& policy, const LiveGrants& grants) {
  const Fix& fix = denial.verdict.fix;
  if (holds(grants, fix)) return true;
  if (access_of(fix) != Access::none || fix.flag == Fix::bypass_protection) {
    const Access access = denial.operation.only_reads() ? Access::read : Access::write;
    return denial.operation != Operation::execute && decide_file(policy.files, denial.target, access).allowed();
  }
  const auto server = fix.flag == Fix::allow_domain ? HostPort::parse(fix.value, 443) : std::nullopt;
  return server && host_verdict(policy.network, *server).allowed;
}

void send_refusals(const Request& request) {
  const Session& session = request.session;
  const LivePolicy& live = live_policy(session);
  std::vector<CountedDenial> denials = session.log.findings().denials;
  std::erase_if(denials, [&](const CountedDenial& entry) {
    return is_routine_denial(session.policy, session.host, entry.denial) ||
           is_allowed_now(entry.denial, live.current(), live.grants());
  });
  // Of each kind the latest, since those are what the agent is waiting for.
  std::ranges::reverse(denials);
  sort_by_gravity(denials);
  denials.resize(std::min(denials.size(), kMostListedRefusals));
  for (const CountedDenial& entry : denials)
    request.reply(describe_refusal(entry, live.current(), session.host, run_label(session.run)).to_fields());
  request.reply({"done"});
}

}  // namespace

RequestHandler parse_allow(const Message& message) {
  auto grants = grants_from(message.fields, 2);
  if (!grants) return {};
  return [typed = std::move(*grants), always = message.fields[1] == "always"](Request& request) {
    allow(request.session, typed, always).send(request.channel.get());
  };
}

RequestHandler parse_revoke(const Message& message) {
  auto grants = grants_from(message.fields, 2);
  if (!grants) return {};
  return [revocation = Revocation{message.fields[1] == "all", std::move(*grants)}](Request& request) {
    revoke(request.session, revocation).send(request.channel.get());
  };
}

RequestHandler parse_grants(const Message& /*message*/) {
  return [](Request& request) { list_grants(request.session).send(request.channel.get()); };
}

RequestHandler parse_refusals(const Message& /*message*/) {
  return send_refusals;
}

}  // namespace cordon
