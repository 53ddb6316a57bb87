// `cordon trust` and `cordon init`.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <iterator>
#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "base/file.h"
#include "base/path.h"
#include "cli/flags/command.h"
#include "cli/output/output.h"
#include "policy/profile/describe.h"
#include "policy/profile/first_policy.h"
#include "policy/profile/project.h"
#include "policy/profile/to_settings.h"
#include "tiers/resolved_policy.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

struct Options {
  std::optional<std::string> directory;
  std::optional<std::string> digest;
  bool list = false;
  bool revoke = false;
  bool yes = false;
  bool dry_run = false;
  bool force = false;
  bool json = false;
};

std::string start_of(const Options& options, const HostEnv& host) {
  const std::string path = canonical_path(join_path(host.cwd, options.directory.value_or(".")));
  return base_name(path) == kProjectFile ? std::string(parent_path(path)) : path;
}

// The nearest file, up to the top of the repository.
std::string find_project(const std::string& start, const HostEnv& host) {
  const std::string top = project_top(host, start);
  for (std::string_view above = start; is_within(above, top) && !is_within(host.home, above);
       above = parent_path(above)) {
    if (exists(join_path(above, kProjectFile))) return std::string(above);
  }
  if (is_within(host.home, start))
    throw Error("workspace-too-wide", start + " holds all of your files, so it is no project", "change to a project");
  throw Error("no-project-policy", fmt::format("there is no {} in {}", kProjectFile, top), "`cordon init` writes one");
}

int list(const Options& options, const HostEnv& host) {
  Json projects = Json::array();
  std::vector<Strings> rows{{"PROJECT", "STATE", "TRUSTED", "DIGEST"}};
  for (const ProjectPolicy& project : trusted_projects(host)) {
    const char* state = !exists(project.file()) ? "removed" : project.changed_file() ? "changed" : "current";
    projects.push_back({{"directory", project.directory},
                        {"state", state},
                        {"trusted_at", project.trusted_at},
                        {"digest", project.digest()}});
    rows.push_back(
        {host.display(project.directory), state, readable_time(project.trusted_at), project.digest().substr(0, 16)});
  }
  options.json ? print_json(projects) : projects.empty() ? print_line("no project is trusted") : print_table(rows);
  return 0;
}

int revoke(const Options& options, const HostEnv& host) {
  const std::string start = start_of(options, host);
  for (std::string_view above = start; above.size() > 1; above = parent_path(above)) {
    if (!revoke_trust(host, std::string(above))) continue;
    options.json
        ? print_json({{"revoked", above}})
        : print_line(fmt::format("the policy of {} no longer widens or narrows any new run", host.display(above)));
    return 0;
  }
  throw Error("not-trusted", "no trusted project holds " + start, "see `cordon trust --list`", 1);
}

// Throws Error for what would stop every run.
std::vector<Effect> checked_effects(const ProjectPolicy& project, const HostEnv& host, Strings& notices) {
  const ResolvedProfile merged = resolve_profile(
      host,
      {.profile = "default", .with_config = true, .workspace = project.directory, .named = false, .project = &project});
  notices = merged.notices;
  for (std::string& notice : check_settings(settings_from(merged.rules), host)) notices.push_back(std::move(notice));
  return describe_rules(resolve_project_alone(host, project).rules);
}

Json texts_of(const std::vector<Effect>& effects, Direction direction) {
  Json texts = Json::array();
  for (const Effect& effect : effects) {
    if (effect.direction == direction) texts.push_back(effect.text);
  }
  return texts;
}

std::vector<Effect> only_in(const std::vector<Effect>& these, const std::vector<Effect>& those) {
  std::vector<Effect> found;
  std::ranges::set_difference(these, those, std::back_inserter(found));
  return found;
}

struct Review {
  std::vector<Effect> effects;
  std::optional<std::vector<Effect>> earlier;  // of the version that is trusted now
  Strings notices;

  std::vector<Effect> added() const { return earlier ? only_in(effects, *earlier) : std::vector<Effect>{}; }
  std::vector<Effect> dropped() const { return earlier ? only_in(*earlier, effects) : std::vector<Effect>{}; }
};

void print_review(const ProjectPolicy& project, const Review& review, const HostEnv& host) {
  std::string text = styled(host.display(project.file()), Style::bold, STDOUT_FILENO) + "\n";
  for (const auto& [location, content] : project.profiles) {
    if (&location != &project.profiles.back().location)
      text +=
          "  extends " + (location.path.empty() ? "the built-in " + location.name : host.display(location.path)) + "\n";
  }
  const std::vector<Effect> added = review.added();
  for (const auto& [direction, heading] : {std::pair{Direction::widens, "It widens each run here:"},
                                           {Direction::narrows, "It narrows each run here:"},
                                           {Direction::neither, "It also:"}}) {
    const char* pending = heading;
    for (const Effect& effect : review.effects) {
      if (effect.direction != direction) continue;
      if (pending != nullptr)
        text +=
            fmt::format("\n{}\n", styled(std::exchange(pending, nullptr),
                                         direction == Direction::widens ? Style::yellow : Style::bold, STDOUT_FILENO));
      text +=
          fmt::format("  {}{}\n", printable(effect.text),
                      std::ranges::binary_search(added, effect) ? styled("  (new)", Style::yellow, STDOUT_FILENO) : "");
    }
    if (pending != nullptr && direction == Direction::widens) text += "\nIt widens nothing.\n";
  }
  if (!review.dropped().empty()) text += "\nUnlike the version that you trusted, it no longer:\n";
  for (const Effect& effect : review.dropped()) text += "  " + printable(effect.text) + "\n";
  for (const std::string& notice : review.notices) text += "\nnote: " + printable(notice);
  print(text + (review.notices.empty() ? "" : "\n") + "\ndigest: " + project.digest() + "\n");
}

bool agreed(const Options& options) {
  if (options.yes || options.digest) return true;
  if (options.json || ::isatty(STDIN_FILENO) == 0)
    throw Error("confirmation-needed", "there is nobody to ask whether to trust it",
                "read the above, then give --yes, or --digest with its digest");
  print_stderr("Trust it? [y/N] ");
  std::array<char, 64> line{};
  const std::string answer = to_lower(trim(std::fgets(line.data(), line.size(), stdin) != nullptr ? line.data() : ""));
  return answer == "y" || answer == "yes";
}

int trust(const Options& options) {
  const HostEnv host = HostEnv::capture();
  if (options.list && options.revoke) throw Error("usage", "--list contradicts --revoke", "give one of them");
  if (options.revoke && options.dry_run)
    throw Error("usage", "--revoke has no --dry-run", "`cordon trust --list` shows what is trusted");
  if (options.list) return list(options, host);
  if (options.revoke) return revoke(options, host);
  // What is shown and what is saved are this one reading.
  ProjectPolicy project = pin_project(host, find_project(start_of(options, host), host));
  if (options.digest && to_lower(*options.digest) != project.digest())
    throw Error("digest-mismatch", "the policy's digest is " + project.digest(),
                "it is not the version that was reviewed; run `cordon trust`", 1);
  Review review;
  review.effects = checked_effects(project, host, review.notices);
  const auto earlier = trusted_project(host, project.directory);
  if (earlier) review.earlier = describe_rules(resolve_project_alone(host, *earlier).rules);
  const bool current = earlier && earlier->directory == project.directory && earlier->digest() == project.digest() &&
                       !earlier->changed_file();
  if (!options.json) print_review(project, review, host);
  const bool trusted = current || (!options.dry_run && agreed(options));
  project.trusted_at = format_time();
  if (trusted && !current) save_trust(host, project);
  if (options.json) {
    Strings dropped;
    for (const Effect& effect : review.dropped()) dropped.push_back(effect.text);
    print_json({{"file", project.file()},
                {"digest", project.digest()},
                {"trusted", trusted},
                {"widens", texts_of(review.effects, Direction::widens)},
                {"narrows", texts_of(review.effects, Direction::narrows)},
                {"also", texts_of(review.effects, Direction::neither)},
                {"no_longer", dropped},
                {"notices", review.notices}});
  } else {
    print_line(current   ? "already trusted"
               : trusted ? "trusted: new runs in this project follow it"
                         : "not trusted: nothing has changed");
  }
  return trusted || options.dry_run ? 0 : 1;
}

int init(const Options& options) {
  const HostEnv host = HostEnv::capture();
  const std::string top = project_top(host, start_of(options, host));
  if (is_within(host.home, top))
    throw Error("workspace-too-wide", top + " holds all of your files, so it is no project", "change to a project");
  const std::string path = join_path(top, kProjectFile);
  if (exists(path) && !options.force && !options.dry_run)
    throw Error("profile-exists", path + " exists", "edit it, or give --force");
  const std::string text = first_policy(top);
  if (!options.dry_run) replace_file(path, text, 0644);
  if (options.json) {
    print_json({{"path", bytes_to_json(path)}, {"written", !options.dry_run}, {"content", text}});
    return 0;
  }
  print(text);
  if (!options.dry_run)
    print_stderr("cordon: wrote " + host.display(path) + ". Edit it, run `cordon trust`, and commit it.\n");
  return 0;
}

void define_trust(Command& command) {
  auto& options = command.make_state<Options>();
  command.positional("DIR", options.directory, "The project; by default the one that you are in");
  command.flag("--list", options.list, "List the trusted projects");
  command.flag("--revoke", options.revoke, "Stop following this project's policy");
  command.flag("-y,--yes", options.yes, "Trust it without being asked");
  command.option("--digest", "SHA256", options.digest, "Trust it without being asked, if it has this digest");
  command.flag("--dry-run", options.dry_run, "Only show what it does");
  command.flag("--json", options.json, "Print JSON");
  command.examples = {"cordon trust", "cordon trust --list", "cordon trust --revoke ~/src/old"};
  command.action = [&options] { return trust(options); };
}

void define_init(Command& command) {
  auto& options = command.make_state<Options>();
  command.positional("DIR", options.directory, "The project; by default the one that you are in");
  command.flag("--force", options.force, "Replace a file that exists");
  command.flag("--dry-run", options.dry_run, "Only print it");
  command.flag("--json", options.json, "Print JSON");
  command.examples = {"cordon init", "cordon init --dry-run"};
  command.action = [&options] { return init(options); };
}

const Subcommand kTrust{"trust", "Review a project's .cordon.json, and follow it from now on", define_trust,
                        HelpGroup::policy};
const Subcommand kInit{"init", "Write a first .cordon.json for this project", define_init, HelpGroup::policy};

}  // namespace
}  // namespace cordon
