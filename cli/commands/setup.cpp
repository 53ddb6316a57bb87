#include <termios.h>
#include <unistd.h>

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/path.h"
#include "base/subprocess.h"
#include "cli/commands/setup_block.h"
#include "cli/flags/command.h"
#include "cli/output/output.h"
#include "policy/profile/store.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kLargestStartupFile = std::size_t{16} << 20;
constexpr std::array<std::string_view, 3> kShells{"bash", "zsh", "fish"};

struct Options {
  Strings agents;
  std::optional<std::string> print;
  bool undo = false;
  bool yes = false;
  bool json = false;
};

struct StartupFile {
  std::string shell;
  std::string path;
};

std::string own_program() {
  return canonical_path("/proc/self/exe");
}

// Passes over the current project, where a run may have left a program of that name.
std::optional<std::string> find_program(const HostEnv& host, const std::string& name) {
  return find_trusted_program(name, host.get("PATH"), [&](const std::string& path) {
    return !is_within(host.home, host.cwd) && is_within(path, host.cwd);
  });
}

// The bare name outlives an upgrade, and suits dotfiles that several machines share.
std::string program_to_call(const HostEnv& host) {
  const auto found = find_program(host, "cordon");
  return found && canonical_path(*found) == own_program() ? "cordon" : own_program();
}

// An agent's profile is one that names its instruction files.
Strings known_agents(const HostEnv& host) {
  Strings names;
  for (const ProfileLocation& profile : list_profiles(host)) {
    if (profile.place == "built-in" && load_profile_alone(host, profile)["filesystem"]["read_above"])
      names.push_back(profile.name);
  }
  return names;
}

Strings chosen_agents(const HostEnv& host, const Strings& named) {
  Strings agents = known_agents(host);
  for (const std::string& name : named) {
    if (std::ranges::count(agents, name) == 0)
      throw Error("usage", "cordon knows no agent called " + shell_word(name), "use one of " + join(agents, ", "));
  }
  std::erase_if(agents, [&](const std::string& name) {
    return named.empty() ? !find_program(host, name) : std::ranges::count(named, name) == 0;
  });
  return agents;
}

// ~/.zshenv often sets ZDOTDIR without exporting it, so zsh is asked.
std::string zsh_directory(const HostEnv& host) {
  std::string directory = host.get("ZDOTDIR");
  if (const auto zsh = find_program(host, "zsh")) {
    const std::string out = run_subprocess({.argv = {*zsh, "-c", R"(printf '\0%s\0' "${ZDOTDIR-}")"},
                                            .environment = host.variables,
                                            .cwd = host.home,
                                            .own_session = true})
                                .out;
    if (const std::size_t mark = out.find('\0'); mark != std::string::npos)
      directory = out.substr(mark + 1, out.find('\0', mark + 1) - mark - 1);
  }
  return directory.empty() ? host.home : join_path(host.home, directory);
}

// Those that exist, and the login shell's in any case.
std::vector<StartupFile> startup_files(const HostEnv& host, bool undo) {
  std::vector<StartupFile> files{{"bash", host.home + "/.bashrc"},
                                 {"zsh", join_path(zsh_directory(host), ".zshrc")},
                                 {"fish", host.xdg("XDG_CONFIG_HOME") + "/fish/config.fish"}};
  // ZDOTDIR may have been set since.
  const std::string plain = host.home + "/.zshrc";
  if (undo && canonical_path(files[1].path) != canonical_path(plain)) files.push_back({"zsh", plain});
  const std::string login = host.get("SHELL");
  std::erase_if(files, [&](const StartupFile& file) { return !exists(file.path) && base_name(login) != file.shell; });
  return files;
}

// `path` is canonical, so that a link to it stays a link.
void store(const std::string& path, const StartupText& text) {
  const auto status = status_of(path);
  if (!text) {
    if (::unlink(path.c_str()) != 0) throw_errno("file-not-written", "remove it");
  } else if (!status) {
    make_directories(std::string(parent_path(path)));
    replace_file(path, *text, 0644);
  } else if (status->st_nlink == 1 && status->st_uid == ::geteuid() && status->st_gid == ::getegid()) {
    replace_file(path, *text, status->st_mode & 0777);
    ::chmod(path.c_str(), status->st_mode & 0777);  // whatever the umask
  } else {
    // A new file would lose the other names, or the owner. Room is taken first, so that a full disk harms nothing.
    const Fd file = open_path(path, O_WRONLY);
    const auto size = static_cast<off_t>(text->size());
    if (file && size > 0 && ::fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 && errno != EOPNOTSUPP)
      throw_errno("file-not-written", "write it");
    if (!file || !write_all(file.get(), *text) || ::ftruncate(file.get(), size) != 0)
      throw_errno("file-not-written", "write it");
  }
}

// Puts `agents` in the file, or with none takes cordon's lines out. Without `act`, says what that would do.
Json update(const HostEnv& host, const StartupFile& file, const Strings& agents, bool act) {
  Json row{{"shell", file.shell}, {"path", file.path}, {"state", "unchanged"}};
  try {
    const std::string path = canonical_path(file.path);
    const StartupText before = exists(path) ? StartupText(read_file(path, kLargestStartupFile)) : std::nullopt;
    const StartupText after =
        agents.empty() ? without_setup_block(before)
                       : with_setup_block(before, agent_functions(file.shell, program_to_call(host), agents));
    if (after == before) return row;
    if (before && ::access(path.c_str(), W_OK) != 0) {
      throw_errno("file-not-written", "write it",
                  agents.empty() ? "make it writable, or delete cordon's lines where it is generated"
                                 : "add what `cordon setup --print " + file.shell + "` prints where it is generated");
    }
    // The list is replaced, and the user would go on trusting a name that has left it.
    Strings dropped = agents.empty() ? Strings{} : agents_in_setup_block(before);
    for (const std::string& name : agents) std::erase(dropped, name);
    if (!dropped.empty()) row["detail"] = join(dropped, ", ") + " will no longer start in cordon";
    if (act) store(path, after);
    row["state"] = act ? "changed" : "to change";
  } catch (const Error& error) {
    row.update({{"state", "failed"}, {"detail", error.what()}, {"remedy", error.remedy()}});
  }
  return row;
}

Json update_all(const HostEnv& host, const std::vector<StartupFile>& files, const Strings& agents, bool act) {
  Json rows = Json::array();
  for (const StartupFile& file : files) rows.push_back(update(host, file, agents, act));
  return rows;
}

bool any_is(const Json& rows, const char* state) {
  return std::any_of(rows.begin(), rows.end(), [&](const Json& row) { return row["state"] == state; });
}

void print_files(const HostEnv& host, const Json& rows) {
  for (const Json& row : rows) {
    print_line(fmt::format("  {:<10} {}{}", row.value("state", ""), host.display(row.value("path", "")),
                           row.contains("detail") ? ": " + printable(row.value("detail", "")) : ""));
    if (!row.value("remedy", "").empty())
      print_line(fmt::format("{:13}remedy: {}", "", printable(row.value("remedy", ""))));
  }
}

// doctor's report: its JSON, or else only `ok`, with the text shown if something is wrong.
Json check_host(const HostEnv& host, bool json) {
  Subprocess doctor{.argv = {own_program(), "doctor"},
                    .environment = host.variables,
                    .cwd = host.cwd,
                    .timeout = std::chrono::minutes(10)};
  if (json) doctor.argv.emplace_back("--json");
  const SubprocessResult result = run_subprocess(doctor);
  print_stderr(result.err);
  if (result.status > 1) throw Error("doctor-failed", "the check of this host did not finish", "run `cordon doctor`");
  if (json) return Json::parse(result.out);
  print(result.status == 0 ? "Every guarantee holds on this host; `cordon doctor` lists them.\n"
                           : result.out + "\nNothing was changed. Mend what failed, and run `cordon setup` again.\n");
  return {{"ok", result.status == 0}};
}

void print_agents(const HostEnv& host, const Strings& agents) {
  if (agents.empty()) {
    print_line("No agent is on your PATH. cordon looked for " + join(known_agents(host), ", ") + ".");
    return;
  }
  print_line("Agents:");
  for (const std::string& name : agents)
    print_line(fmt::format("  {:<10} {}", name, host.display(find_program(host, name).value_or("not on your PATH"))));
}

bool agrees(const std::string& question) {
  if (::isatty(STDIN_FILENO) != 1 || ::isatty(STDOUT_FILENO) != 1) return false;
  ::tcflush(STDIN_FILENO, TCIFLUSH);  // what was typed ahead is no answer
  print(question + " [y/N] ");
  std::string answer;
  for (char c = 0; answer.size() < 100 && ::read(STDIN_FILENO, &c, 1) == 1 && c != '\n';) answer += c;
  answer = to_lower(trim(answer));
  return answer == "y" || answer == "yes";
}

// With no `agents`, this is the undoing.
Json converse(const HostEnv& host, const std::vector<StartupFile>& files, const Strings& agents, bool yes) {
  if (files.empty()) {
    print_line("You have no start-up file of bash, zsh or fish, so nothing was changed.");
    return Json::array();
  }
  print_line("Start-up files:");
  Json rows = update_all(host, files, agents, yes);
  print_files(host, rows);
  if (any_is(rows, "to change")) {
    if (!agrees(agents.empty() ? "Take cordon's lines out?" : "Make " + join(agents, ", ") + " start in cordon?")) {
      print_line("Nothing was changed. Pass --yes to do it without being asked.");
      return rows;
    }
    rows = update_all(host, files, agents, true);  // read again: the question may have waited long
    print_files(host, rows);
  }
  if (!any_is(rows, "changed")) return rows;
  if (agents.empty()) {
    print_line("In a new terminal, the agents start without cordon.");
  } else {
    print_line(
        fmt::format("In a new terminal, `{0}` starts in cordon.\n"
                    "`command {0}` starts it outside, as its updates need. `cordon setup --undo` takes this back.",
                    agents.front()));
  }
  return rows;
}

int print_functions(const HostEnv& host, const std::string& shell, const Strings& agents) {
  if (std::ranges::count(kShells, shell) == 0)
    throw Error("usage", "there is no set-up for " + shell_word(shell), "use bash, zsh or fish");
  if (agents.empty()) throw Error("usage", "no agent is on your PATH", "name one, such as claude");
  print(agent_functions(shell, program_to_call(host), agents));
  return 0;
}

int setup(const Options& options) {
  const HostEnv host = HostEnv::capture();
  if (options.undo && (options.print || !options.agents.empty()))
    throw Error("usage", "--undo takes back everything", "to keep some agents, run `cordon setup AGENT...`");
  const Strings agents = options.undo ? Strings{} : chosen_agents(host, options.agents);
  if (options.print) return print_functions(host, *options.print, agents);
  if (!host.get("CORDON_SANDBOX").empty())
    throw Error("usage", "a sandbox cannot change your shell's start-up files", "run `cordon setup` outside cordon");

  Json report = options.undo ? Json{{"ok", true}} : check_host(host, options.json);
  const bool fit = report["ok"] == true;
  if (fit && !options.undo && !options.json) print_agents(host, agents);
  Json rows = Json::array();
  if (fit && (options.undo || !agents.empty())) {
    const std::vector<StartupFile> files = startup_files(host, options.undo);
    rows = options.json ? update_all(host, files, agents, options.yes) : converse(host, files, agents, options.yes);
  }
  const bool ok = fit && !any_is(rows, "failed");
  report.update({{"ok", ok}, {"agents", agents}, {"files", rows}});
  if (options.json) print_json(report);
  return ok ? 0 : 1;
}

void define(Command& command) {
  Options& options = command.make_state<Options>();
  command.positionals("AGENT", options.agents, "Only these agents; by default, all that are on PATH");
  command.flag("--undo", options.undo, "Take cordon's lines out of the shells' start-up files");
  command.flag("-y,--yes", options.yes, "Do not ask");
  command.flag("--json", options.json, "Print `cordon doctor`'s JSON and the plan; changes nothing without --yes");
  command.option("--print", "SHELL", options.print, "Only print the lines for bash, zsh or fish");
  command.examples = {"cordon setup", "cordon setup --yes claude", "cordon setup --undo"};
  command.action = [&options] { return setup(options); };
}

const Subcommand kSetup{"setup", "Check this host, and make each agent's own name start in cordon", define};

}  // namespace
}  // namespace cordon
