#include "cli/output/banner.h"

#include <fmt/format.h>

#include "cli/output/output.h"
#include "policy/build/network_report.h"
#include "policy/build/toolchain_rules.h"
#include "policy/rules/commands.h"
#include "policy/rules/git_access.h"

namespace cordon {
namespace {

constexpr std::size_t kMostBannerPaths = 6;
constexpr std::size_t kMostBannerVariables = 16;

std::string shortened(Strings items, std::size_t most = kMostBannerPaths) {
  if (items.size() > most) {
    const std::size_t more = items.size() - most;
    items.resize(most);
    items.push_back(fmt::format("{} more", more));
  }
  return items.empty() ? "nothing" : join(items, ", ");
}

std::string writes_summary(const Policy& policy, const HostEnv& host) {
  Strings paths;
  for (const Grant& grant : policy.files.grants) {
    const bool is_named = grant.kind == GrantKind::tree || grant.kind == GrantKind::file;
    if (is_named && includes(grant.access, Access::write) &&
        decide_file(policy.files, grant.path, Access::write).allowed()) {
      paths.push_back(host.display(grant.path));
    }
  }
  if (!policy.tmpdir.empty())
    paths.emplace_back(policy.cache_dir.empty() ? "a scratch TMPDIR" : "temp and cache directories");
  return shortened(std::move(paths));
}

std::string losses(const Guarantees& guarantees) {
  std::string text;
  for (const Standing standing : {Standing::waived, Standing::unavailable}) {
    const Strings names = guarantee_names(guarantees, standing);
    if (names.empty()) continue;
    text += labelled_row(standing == Standing::waived ? "waived" : "lacks",
                         styled(join(names, ", "), Style::yellow, STDERR_FILENO));
  }
  return text;
}

std::string headline(const Policy& policy, const HostEnv& host) {
  return fmt::format("{} {} in {}, profile {}{}\n", styled("cordon:", Style::bold, STDERR_FILENO),
                     mode_name(policy.mode), host.display(policy.workspace), printable(policy.profile),
                     policy.profile_from_command ? " (picked by the command's name)" : "");
}

}  // namespace

std::string banner_text(const Policy& policy, const HostEnv& host, const Guarantees& guarantees) {
  if (!policy.confined()) {
    return fmt::format("cordon: {}: {} ({}): this is not a sandbox, and the command can do all that you can\n",
                       styled("warning", Style::yellow, STDERR_FILENO),
                       policy.tier == Tier::direct ? "danger_full_access" : "the worktree tier",
                       printable(policy.tier_origin.value_or(policy.mode_origin).text()));
  }
  std::string text = headline(policy, host) + labelled_row("writes", writes_summary(policy, host));
  Strings reads;
  for (const Grant& grant : policy.files.grants) {
    if (grant.access == Access::read && grant.origin.is_flag()) reads.push_back(host.display(grant.path));
  }
  if (!reads.empty()) text += labelled_row("reads", shortened(std::move(reads)));
  text += labelled_row("network", printable(network_summary(policy.network)));
  if (const std::string git = git_summary(policy); !git.empty()) text += labelled_row("git", printable(git));
  Strings tools;
  for (const auto& entry : policy.commands.tools) tools.push_back(printable(entry.first));
  if (!tools.empty()) text += labelled_row("tools", shortened(std::move(tools)));
  if (!policy.withheld_variables.empty()) {
    text += labelled_row("withholds", printable(shortened(policy.withheld_variables, kMostBannerVariables)) +
                                          "; --env NAME forwards one");
  }
  text += losses(guarantees);
  for (const std::string& notice : policy.notices) text += labelled_row("note", printable(notice));
  return text;
}

std::string policy_text(const Policy& policy, const HostEnv& host, const HostAbilities& abilities,
                        const Guarantees& guarantees) {
  std::string text = banner_text(policy, host, guarantees);
  if (!policy.argv.empty()) text += labelled_row("command", shell_line(policy.argv));
  if (!policy.confined()) return text;
  text += labelled_row("watch", watch_name(policy.watch)) +
          labelled_row("kernel", fmt::format("Landlock ABI {}", abilities.landlock_abi));
  text += labelled_row("enforces", join(guarantee_names(guarantees, Standing::enforced), ", "));
  if (policy.withheld_variables.size() > kMostBannerVariables)
    text += labelled_row("withholds", printable(join(policy.withheld_variables, ", ")));
  const auto rule = [&](std::string_view kind, const std::string& path, const Origin& origin) {
    text += labelled_row(kind, fmt::format("{:<48} {}", host.display(path), printable(origin.text())));
  };
  text += "\n";
  for (const Grant& grant : policy.files.grants) rule(access_name(grant.access), grant.path, grant.origin);
  for (const SocketGrant& grant : policy.files.sockets) rule("socket", grant.path, grant.origin);
  for (const Restriction& restriction : policy.files.restrictions) {
    const char* hiding = restriction.substitute == Substitute::masked ? "mask" : "hide";
    rule(restriction.hides ? hiding : "protect", restriction.pattern.text(), restriction.origin);
  }
  for (const std::string& path : copied_files(policy.files)) rule("copy", path, Origin::own("without its secrets"));
  return text;
}

}  // namespace cordon
