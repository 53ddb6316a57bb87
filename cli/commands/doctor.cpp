#include <sys/utsname.h>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/path.h"
#include "child/host_probe.h"
#include "cli/flags/policy_flags.h"
#include "cli/output/output.h"
#include "cli/output/run_printer.h"
#include "policy/build/build.h"
#include "policy/build/managed.h"
#include "policy/profile/profile.h"
#include "supervisor/self_test.h"
#include "tiers/resolved_policy.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

struct Options {
  Strings attempt;
  bool confined = false;
  bool json = false;
};

class Report {
 public:
  // Only what is `needed` decides whether the host is fit.
  void add(const char* section, std::string_view name, bool ok, const std::string& detail, const std::string& remedy,
           bool needed = true) {
    if (!json.contains(section)) text += fmt::format("\n{}\n", section);
    json[section].push_back({{"name", name}, {"ok", ok}, {"detail", detail}, {"remedy", ok ? "" : remedy}});
    if (needed && !ok) json["ok"] = false;
    const Style style = ok ? Style::green : needed ? Style::red : Style::yellow;
    text += fmt::format("  {}  {:<12} {}\n",
                        styled(ok       ? "ok  "
                               : needed ? "FAIL"
                                        : "no  ",
                               style, STDOUT_FILENO),
                        name, printable(detail));
    if (!ok && !remedy.empty()) text += fmt::format("{:21}remedy: {}\n", "", printable(remedy));
  }

  Json json{{"ok", true}};
  std::string text;
};

void describe_kernel(Report& report) {
  utsname system{};
  ::uname(&system);
  const HostAbilities abilities = probe_host();
  report.json.update({{"kernel", std::string(system.release)},
                      {"landlock_abi", abilities.landlock_abi},
                      {"can_supervise", abilities.can_supervise}});
  report.text = fmt::format("Linux {}, Landlock ABI {}\n", std::string(system.release), abilities.landlock_abi);
}

Settings check_setup(const HostEnv& host, Report& report) {
  Settings settings;
  try {
    settings = load_settings(host, std::nullopt, "");
    report.add("setup", "config", true, fmt::format("loads; the tier is {}", tier_name(resolve_tier(settings))), "");
  } catch (const Error& error) {
    report.add("setup", "config", false, error.what(), error.remedy());
    settings = {};
  }
  try {
    const auto ceiling = load_ceiling(host, host.cwd);
    if (ceiling) report.add("setup", "managed", true, "loads; see `cordon policy managed`", "");
  } catch (const Error& error) {
    report.add("setup", "managed", false, error.what(), error.remedy());
  }
  const int error = test_state_directory(host);
  const std::string fault = error == 0 ? "" : " cannot be written: " + errno_text(error);
  report.add("setup", "state", error == 0, host.display(host.state_dir()) + fault,
             "make room there, set XDG_STATE_HOME to a directory of yours, or run with --no-audit");
  return settings;
}

// The attempt once more, in a sandbox that needs no other guarantee. That runs cordon's own probe and takes no
// profile, so the managed policy has nothing to limit, and would only refuse the waivers.
int attempt_confined(const std::string& guarantee, const std::string& target) {
  HostEnv host = HostEnv::capture();
  host.variables["XDG_CONFIG_HOME"] = "/nonexistent";
  PolicyFlags flags{.private_tmp = true, .protect = {"protected"}};
  if (guarantee == "hide") flags.deny = {"hidden"};
  for (const GuaranteeInfo& other : kGuarantees) {
    if (other.name != guarantee) flags.waive.emplace_back(other.name);
  }
  Settings settings = settings_from_flags(flags, host, {});
  if (settings.project) throw Error("usage", "--confined is for doctor's own directory", "run `cordon doctor`");
  settings.ceiling = std::make_shared<const Ceiling>();
  const RunOptions options{.argv = {canonical_path("/proc/self/exe"), "doctor", "--attempt", guarantee, target},
                           .audit = false};
  RunPrinter printer({.silent = true}, host, options);
  return run(std::move(settings), host, options, printer);
}

int doctor(const Options& options) {
  if (!options.attempt.empty() && options.confined) return attempt_confined(options.attempt[0], options.attempt[1]);
  if (!options.attempt.empty()) {
    print_line(std::to_string(attempt_breach(options.attempt[0], options.attempt[1])));
    return 0;
  }
  const HostEnv host = HostEnv::capture();
  Report report;
  describe_kernel(report);
  for (const GuaranteeTest& test : test_guarantees(host)) {
    report.add("guarantees", test.info->name, test.holds, test.holds ? std::string(test.info->promise) : test.detail,
               test.remedy);
  }
  const Settings settings = check_setup(host, report);
  for (const TierInfo& info : tier_table()) {
    const Availability found = probe_tier(info.tier, settings, host);
    report.add("tiers", info.name, found.reason.empty(),
               found.detail.empty() ? std::string(info.summary) : found.detail, found.remedy,
               info.tier == resolve_tier(settings));
  }
  options.json ? print_json(report.json) : print(report.text);
  return report.json["ok"] == true ? 0 : 1;
}

void define(Command& command) {
  Options& options = command.make_state<Options>();
  command.flag("--json", options.json, "Print JSON");
  command.repeated("--attempt", "GUARANTEE TARGET", options.attempt,
                   "What doctor runs in its sandboxes: prints the errno", 2);
  command.flag("--confined", options.confined, "Make that attempt in a sandbox");
  command.examples = {"cordon doctor"};
  command.action = [&options] { return doctor(options); };
}

const Subcommand kDoctor{"doctor", "Test each guarantee on this host; exits 1 if one fails", define};

}  // namespace
}  // namespace cordon
