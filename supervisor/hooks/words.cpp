#include "supervisor/hooks/words.h"

#include <algorithm>

#include <fmt/format.h>

#include "policy/build/remedy.h"
#include "policy/rules/commands.h"
#include "policy/rules/gravity.h"

namespace cordon {
namespace {

constexpr std::size_t kLongestTarget = 200;
constexpr std::size_t kLongestCommand = 500;
constexpr std::size_t kLongestNote = 600;
constexpr std::size_t kMostListed = 40;

// Agents wrap a hook's text in tags, and a command stands between backticks.
std::string as_text(std::string_view bytes, std::size_t longest, std::string_view markup = "<>`") {
  std::string text;
  for (const char c : printable(bytes.substr(0, longest)))
    text += contains(markup, {&c, 1}) ? fmt::format("\\x{:02x}", static_cast<int>(c)) : std::string(1, c);
  return bytes.size() > longest ? text + "..." : text;
}

std::string as_word(const std::string& bytes) {
  return as_text(shell_word(bytes.substr(0, kLongestTarget)), std::string::npos) +
         (bytes.size() > kLongestTarget ? "..." : "");
}

// Part of a command, or an altered one, would grant something else.
bool can_be_shown(const std::string& command) {
  return as_text(command, kLongestCommand) == command;
}

std::string listed(const Strings& items) {
  Strings shown;
  for (std::size_t i = 0; i < items.size() && i < kMostListed; ++i) shown.push_back(as_word(items[i]));
  if (items.size() > kMostListed) shown.push_back(fmt::format("and {} more", items.size() - kMostListed));
  return join(shown, ", ");
}

std::string writes_sentence(const Policy& policy) {
  Strings paths;
  for (const Grant& grant : policy.files.grants) {
    const bool is_named = grant.kind == GrantKind::tree || grant.kind == GrantKind::file;
    if (is_named && includes(grant.access, Access::write) &&
        decide_file(policy.files, grant.path, Access::write).allowed())
      paths.push_back(grant.path);
  }
  if (!policy.tmpdir.empty()) paths.push_back(policy.tmpdir);
  return (paths.empty() ? "You can write nothing." : "You can write: " + listed(paths) + ".") +
         " You can read the project, the system and the toolchains, but little else of the user's.";
}

std::string network_sentence(const NetworkPolicy& network) {
  if (network.mode != NetworkMode::proxied)
    return network.mode == NetworkMode::open ? "The network is open." : "The network is off, but for your own servers.";
  Strings hosts;
  for (const HostRule& rule : network.allowed) hosts.push_back(rule.text());
  for (const CredentialRoute& route : network.routes) {
    if (std::ranges::count(hosts, route.upstream.server.host.name) == 0)
      hosts.push_back(route.upstream.server.host.name);
  }
  // The user's own come last in the policy, and say the most.
  std::ranges::stable_partition(hosts, [&](const std::string& host) {
    return std::ranges::none_of(network.allowed, [&](const HostRule& rule) {
      return rule.origin.kind == Origin::Kind::network_profile && rule.text() == host;
    });
  });
  return "You can reach your own servers on localhost" + (hosts.empty() ? "." : ", and: " + listed(hosts) + ".");
}

std::string what_to_do(const RefusalText& refusal, const std::string& run) {
  if (gravity_of(refusal.rule) == Gravity::secret) return "Do without it, and do not ask for it.";
  if (refusal.fix.empty()) return "No flag allows it.";
  if (!can_be_shown(refusal.command) || !can_be_shown(refusal.fix))
    return "The user can pick it from the list of `cordon allow " + run + "`.";
  if (refusal.command.empty()) return "To allow it, the user has to restart cordon with `" + refusal.fix + "`.";
  return "To allow it, the user can run: `" + refusal.command + "`" +
         (refusal.rule == rule_name(Rule::dns) ? ", with that name for HOST." : "");
}

}  // namespace

RefusalText describe_refusal(const CountedDenial& entry, const Policy& policy, const HostEnv& host,
                             const std::string& run) {
  const auto& [operation, target, verdict] = entry.denial;
  RefusalText text{operation.name(),      target,     rule_name(verdict.rule), verdict.reason,
                   verdict.origin.text(), entry.count};
  text.reason = reason_after_rule(text.rule, text.reason);
  if (entry.sandbox != kSessionCaller) {
    text.reason += ", for the brokered tool " + entry.sandbox;
    return text;
  }
  const Remedy remedy = remedy_for(entry.denial, policy, host);
  if (!remedy) return text;
  text.fix = remedy.text();
  if (!why_restart(entry.denial, remedy, policy).empty()) return text;
  text.command = "cordon allow " + run + " " + flags_text(remedy.flags);
  if (!remedy.directory.empty()) text.command = "mkdir -p " + shell_word(remedy.directory) + " && " + text.command;
  // Only the command's own error names the host of a lookup.
  if (remedy.directory.empty() && verdict.rule != Rule::dns) text.grants = remedy.flags;
  return text;
}

std::string briefing_text(const Policy& policy, bool has_hooks) {
  Strings lines{"You are running inside cordon, a sandbox that the user chose.", writes_sentence(policy),
                network_sentence(policy.network)};
  if (!policy.withheld_variables.empty()) {
    lines.push_back("These environment variables were withheld: " + listed(policy.withheld_variables) +
                    ". If one is needed, the user has to restart cordon with `--env NAME`.");
  }
  lines.push_back(std::string(has_hooks ? "When cordon refuses something, it says so after the tool call"
                                        : "After a \"Permission denied\" or a 403, run `cordon why --recent`. It "
                                          "says what cordon refused") +
                  ", with a `cordon allow` command. Do not look for a way round. If the task needs it, ask the user to "
                  "run that command in another terminal, then try again. You cannot run it yourself.");
  return join(lines, "\n");
}

std::string news_text(const std::vector<RefusalText>& refusals, std::uint64_t more, const Strings& notes,
                      const std::string& run) {
  Strings lines;
  for (const std::string& note : notes) lines.push_back("cordon: " + as_text(note, kLongestNote, "<>"));
  if (!refusals.empty()) lines.emplace_back("The cordon sandbox refused:");
  for (const RefusalText& refusal : refusals) {
    lines.push_back(fmt::format("- {} {}: {} (rule {}{}). {}", as_text(refusal.operation, 32), as_word(refusal.target),
                                as_text(refusal.reason, kLongestTarget), refusal.rule,
                                refusal.origin.empty() ? "" : ", from " + as_text(refusal.origin, kLongestTarget),
                                what_to_do(refusal, run)));
  }
  if (more > 0) lines.push_back(fmt::format("- and {} more; the user can list them with `cordon allow {}`", more, run));
  return join(lines, "\n");
}

}  // namespace cordon
