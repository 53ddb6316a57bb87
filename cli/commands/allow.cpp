#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/message.h"
#include "base/path.h"
#include "cli/flags/policy_flags.h"
#include "cli/output/output.h"
#include "cli/output/refusal_json.h"
#include "policy/profile/project.h"
#include "supervisor/sessions/control_socket.h"
#include "tiers/resolved_policy.h"
#include "tiers/worktree.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kLongestShown = 300;
constexpr std::array kLastingNames{"run", "always", "next-run"};
constexpr std::array kLastingWords{"for this run", "now and in later runs", "from the next run on"};

struct AllowFlags {
  std::optional<std::string> run;
  LiveGrants grants;
  bool always = false;
  bool list = false;
  bool revoke = false;
  bool all = false;
  bool yes = false;
  bool json = false;
};

// A run in one of cordon's worktrees may be this project's.
bool is_in_another_project(const HostEnv& host, const SessionInfo& run) {
  const std::string top = project_top(host, host.cwd);
  return exists(join_path(top, ".git")) && !is_within(run.workspace, top) && !is_within(host.cwd, run.workspace) &&
         !is_within(run.workspace, worktrees_dir(host));
}

// The run to widen, if there is one.
class Target {
 public:
  Target(const HostEnv& host, const AllowFlags& flags) : store_(host.state_dir()) {
    if (flags.run) {
      run_ = store_.find(*flags.run);
      if (!run_->running) throw Error("run-ended", "that run has ended", "give the flags to `cordon run`", 1);
      return;
    }
    std::vector<SessionInfo> live = store_.list();
    std::erase_if(live, [](const SessionInfo& each) { return !each.running; });
    const bool several = live.size() > 1;
    if (several) std::erase_if(live, [&](const SessionInfo& each) { return !is_within(host.cwd, each.workspace); });
    if (live.size() == 1) run_ = live.front();
    // Saved grants outlast the run, so whose they are must not be a guess.
    if (run_ && (flags.always || flags.revoke) && is_in_another_project(host, *run_)) {
      throw Error("ambiguous-run", "the only live run is in another project, " + host.display(run_->workspace),
                  "if you mean that run, give its id, " + run_->id + "; for this project, wait until it ends", 1);
    }
    const bool may_do_without = flags.list || flags.revoke || (flags.always && !flags.grants.empty());
    if (run_ || (live.empty() && may_do_without)) return;
    if (several) throw Error("ambiguous-run", "several runs are going on", "name one; see `cordon ps`", 1);
    throw Error("no-such-run", "no run is going on", "add --always to save it for this directory's later runs", 1);
  }

  explicit operator bool() const { return run_.has_value(); }
  std::string id() const { return run_ ? run_->id : ""; }
  std::string text(const HostEnv& host) const {
    const SessionInfo& run = run_.value();
    return fmt::format("run {} ({} in {})", run.name.empty() ? run.id : printable(run.name),
                       clipped(run.argv.empty() ? "" : base_name(run.argv[0]), 40), host.display(run.workspace));
  }

  // Each request needs one of its own.
  Fd connect() const {
    Fd control = connect_control(store_, id());
    if (control) return control;
    throw Error("run-not-widened", "that run takes no grants", "only the sandbox tier does; restart it with the flags",
                1);
  }

 private:
  SessionStore store_;
  std::optional<SessionInfo> run_;
};

LiveGrants with_absolute_paths(LiveGrants grants, const HostEnv& host) {
  for (auto& [flag, value] : grants) {
    if (!find_live_flag(flag)->is_path || value.empty() || (flag == Fix::allow_unix_socket && value.starts_with('@')))
      continue;
    value = value == "~" || value.starts_with("~/") ? host.home + value.substr(1) : join_path(host.cwd, value);
  }
  return grants;
}

GrantReply saved_here(const HostEnv& host, const std::vector<Allowance>& allowances) {
  GrantReply reply{.workspace = host.cwd};
  for (const Allowance& each : allowances) reply.grants.push_back({each.text(), Lasting::next_run});
  return reply;
}

GrantReply save_without_run(const HostEnv& host, const LiveGrants& typed) {
  const ResolvedPolicy resolved(settings_from_flags({}, host, {}), host);
  const Policy& policy = resolved.policy();
  const LiveGrants grants =
      settle_grants({policy, host, [&](const std::string& path) { return policy.may_write(path); }}, typed);
  save_grants(host, policy.workspace, grants);
  GrantReply reply{.workspace = policy.workspace};
  for (const LiveGrant& grant : grants) reply.grants.push_back({grant.text(), Lasting::next_run});
  return reply;
}

GrantReply revoke(const HostEnv& host, const Target& target, const AllowFlags& flags) {
  Revocation revocation{flags.all};
  for (const LiveGrant& grant : with_absolute_paths(flags.grants, host)) {
    revocation.grants.push_back(grant);
    if (!grant.value.starts_with('/')) continue;
    revocation.grants.back().value = lexical_path(grant.value);
    revocation.grants.push_back({grant.flag, canonical_path(grant.value)});
  }
  GrantReply reply = target ? send_revoke(target.connect().get(), revocation)
                            : saved_here(host, remove_saved(host, host.cwd, revocation));
  if (reply.grants.empty() && !flags.all)
    throw Error("no-such-grant", "nothing was allowed by " + flags_text(flags.grants), "see `cordon allow --list`", 1);
  return reply;
}

void print_reply(const GrantReply& reply, const HostEnv& host, const Target& target, const AllowFlags& flags) {
  if (flags.json) {
    Json grants = Json::array();
    for (const auto& [text, lasting, note] : reply.grants) {
      grants.push_back({{"grant", bytes_to_json(text)},
                        {"scope", kLastingNames.at(static_cast<std::size_t>(lasting))},
                        {"note", note}});
    }
    return print_json({{"session_id", target ? Json(target.id()) : Json()},
                       {"workspace", bytes_to_json(reply.workspace)},
                       {"grants", grants},
                       {"restart", reply.restart}});
  }
  print_line(target ? target.text(host) : "no run is going on in " + host.display(reply.workspace));
  if (reply.grants.empty()) print_line("  nothing is allowed beyond its flags and profile");
  for (const auto& [text, lasting, note] : reply.grants) {
    print_line(flags.revoke ? "  revoked " + printable(text)
                            : fmt::format("  allowed {} {}", printable(text),
                                          kLastingWords.at(static_cast<std::size_t>(lasting))));
    if (!note.empty()) print_line("    " + styled(printable(note), Style::dim, STDOUT_FILENO));
  }
  if (!reply.restart.empty()) print_line("  for the rest, restart: " + printable(reply.restart));
}

void print_refusals(const std::vector<RefusalText>& refusals, const HostEnv& host) {
  std::size_t number = 0;
  for (const RefusalText& refusal : refusals) {
    print_line(fmt::format("{:>3}  {} {}{}: {}", refusal.grants.empty() ? "" : std::to_string(++number),
                           clipped(refusal.operation, 32), clipped(host.display(refusal.target), kLongestShown),
                           refusal.count > 1 ? fmt::format(" ({} times)", refusal.count) : "",
                           clipped(refusal.reason, kLongestShown)));
    if (refusal.fix.empty()) continue;
    const std::string way = refusal.command.empty() ? "needs a restart with " + refusal.fix : refusal.command;
    print_line("       " + styled(printable(way), Style::dim, STDOUT_FILENO));
  }
}

LiveGrants ask_which(const std::vector<const RefusalText*>& offers) {
  print("Allow which? Numbers, or Return for none: ");
  std::string line;
  std::getline(std::cin, line);
  std::ranges::replace(line, ',', ' ');
  LiveGrants chosen;
  for (const std::string& word : split(trim(line), ' ')) {
    const std::uint64_t number = parse_unsigned(word).value_or(0);
    if (number == 0 || number > offers.size())
      throw Error("usage", shell_word(word) + " is not one of the numbers", "nothing was allowed; try again");
    const LiveGrants& grants = offers[number - 1]->grants;
    chosen.insert(chosen.end(), grants.begin(), grants.end());
  }
  return chosen;
}

// Shows what the run was refused, and returns what the user picks.
LiveGrants pick(const HostEnv& host, const Target& target, const AllowFlags& flags) {
  const std::vector<RefusalText> refusals = query_refusals(target.connect().get());
  std::vector<const RefusalText*> offers;
  LiveGrants unguarded;
  Json rows = Json::array();
  for (const RefusalText& refusal : refusals) {
    rows.push_back(refusal_json(refusal));
    if (!refusal.grants.empty()) offers.push_back(&refusal);
    std::ranges::copy_if(refusal.grants, std::back_inserter(unguarded),
                         [](const LiveGrant& grant) { return grant.flag != Fix::bypass_protection; });
  }
  if (flags.yes && !unguarded.empty()) return unguarded;
  if (flags.json) {
    print_json({{"session_id", target.id()}, {"refusals", rows}});
    return {};
  }
  print_line(target.text(host) + (refusals.empty() ? " has been refused nothing" : " was refused:"));
  print_refusals(refusals, host);
  return offers.empty() || flags.yes || ::isatty(STDIN_FILENO) == 0 ? LiveGrants{} : ask_which(offers);
}

void check_usage(const AllowFlags& flags) {
  if (flags.always + flags.list + flags.revoke > 1)
    throw Error("usage", "--always, --list and --revoke exclude each other", "give one");
  if (flags.list && !flags.grants.empty()) throw Error("usage", "--list takes no grant", "leave one of them out");
  if (flags.revoke ? flags.all == !flags.grants.empty() : flags.all)
    throw Error("usage", "--revoke goes with the flags to take back, or with --all", "see `cordon allow --list`");
  if (connect_to_supervisor())
    throw Error("not-the-owner", "a sandbox cannot widen itself", "the user has to run this in another terminal", 1);
}

int allow(const AllowFlags& flags) {
  check_usage(flags);
  const HostEnv host = HostEnv::capture();
  const Target target(host, flags);
  GrantReply reply;
  if (flags.revoke) {
    reply = revoke(host, target, flags);
  } else if (flags.list) {
    reply = target ? query_grants(target.connect().get()) : saved_here(host, load_saved(host, host.cwd));
  } else {
    const LiveGrants grants =
        flags.grants.empty() ? pick(host, target, flags) : with_absolute_paths(flags.grants, host);
    if (grants.empty()) return 0;
    reply = target ? send_allow(target.connect().get(), grants, flags.always) : save_without_run(host, grants);
  }
  print_reply(reply, host, target, flags);
  return 0;
}

void define(Command& command) {
  auto& flags = command.make_state<AllowFlags>();
  command.positional("RUN", flags.run, "A name or an id; may be left out if one run is live, or one in this project");
  command.flag("--always", flags.always, "Also save it for the workspace's later runs");
  command.flag("--list", flags.list, "Show what has been allowed, live and saved");
  command.flag("--revoke", flags.revoke, "Take back what the flags name, live and saved");
  command.flag("--all", flags.all, "With --revoke: everything");
  command.flag("-y,--yes", flags.yes, "With no grant: allow all that was refused, but lift no protection");
  command.flag("--json", flags.json, "Print JSON");
  for (const LiveFlag& row : live_flags()) {
    const bool takes_value = *row.value_name != '\0';
    const auto store = [&flags, &row, takes_value](const Strings& values) {
      for (const std::string& value : takes_value ? values : Strings{""}) flags.grants.push_back({row.flag, value});
    };
    command.options.push_back({.names = row.short_name + row.name(),
                               .value_name = row.value_name,
                               .help = row.help,
                               .arity = takes_value ? 1U : 0U,
                               .repeatable = takes_value,
                               .store = store,
                               .implied = row.flag == Fix::git_push ? "*" : ""});
  }
  command.examples = {"cordon allow", "cordon allow --read ~/notes --allow-domain docs.example.com",
                      "cordon allow --always --open-port 5432", "cordon allow --revoke --read ~/notes"};
  command.action = [&flags] { return allow(flags); };
}

const Subcommand kAllow{"allow", "Widen a run that is going on, from another terminal", define, HelpGroup::during};

}  // namespace
}  // namespace cordon
