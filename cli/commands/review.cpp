// `cordon review`.
#include <termios.h>

#include <algorithm>
#include <iostream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/message.h"
#include "base/path.h"
#include "cli/flags/command.h"
#include "cli/output/output.h"
#include "cli/output/unchecked.h"
#include "policy/review/decide.h"
#include "rollback/diff.h"
#include "supervisor/sessions/control_socket.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;
using Holds = Content::Kind;

struct ReviewFlags {
  Strings operands;
  std::optional<std::string> run;
  bool accept = false;
  bool reject = false;
  Strings paths;
  bool json = false;
};

struct Waiting {
  ReviewStore store;
  Concern concern;

  const ReviewItem& item() const { return concern.item; }
  bool in_effect() const { return item().kind == ReviewItem::Kind::changed; }
};

bool looks_like_run(const std::string& word) {
  constexpr std::size_t kShortestId = 4;
  return word.size() >= kShortestId && word.find_first_not_of("0123456789abcdef-") == std::string::npos &&
         !exists(word);
}

bool is_of_run(const ReviewItem& item, const std::string& id) {
  return std::ranges::any_of(item.runs,
                             [&](const std::string& run) { return run.starts_with(id) || run.ends_with(id); });
}

std::vector<Waiting> find_waiting(const ReviewFlags& flags, const HostEnv& host, const HostGit& git) {
  std::vector<Waiting> found;
  for (const ReviewStore& store : flags.run ? ReviewStore::all(host.state_dir()) : stores_here(host)) {
    catch_up(store, git);
    for (Concern& concern : gather_concerns(store)) {
      if (!flags.run || is_of_run(concern.item, *flags.run)) found.push_back({store, std::move(concern)});
    }
  }
  Strings places;
  for (const std::string& path : flags.paths) {
    const std::string spelled =
        lexical_path(join_path(host.cwd, path.starts_with("~/") ? host.home + path.substr(1) : path));
    const std::string& place = places.emplace_back(join_path(canonical_path(parent_path(spelled)), base_name(spelled)));
    if (std::ranges::none_of(found, [&](const Waiting& each) { return is_within(each.item().path, place); }))
      throw Error("nothing-to-review", "nothing waits for review at " + shell_word(path), "see `cordon review`", 1);
  }
  std::erase_if(found, [&](const Waiting& each) {
    return !places.empty() &&
           std::ranges::none_of(places, [&](const std::string& place) { return is_within(each.item().path, place); });
  });
  return found;
}

// Not yet printable.
Strings diff_of(const Waiting& waiting) {
  const Concern& concern = waiting.concern;
  const Content& before = waiting.in_effect() ? concern.item.content : concern.now;
  const Content& after = waiting.in_effect() ? concern.now : concern.item.content;
  Strings lines;
  if (after.is(Holds::absent)) lines.emplace_back("the file is removed");
  if (after.is(Holds::file) && after.executable() != before.executable() && !is_git_config_file(concern.item.path))
    lines.emplace_back(after.executable() ? "the file is executable" : "the file is no longer executable");
  if (contains(concern.before, {"\0", 1}) || contains(concern.after, {"\0", 1})) {
    lines.push_back(fmt::format("a binary file of {}", counted(concern.after.size(), "byte")));
  } else {
    std::ranges::move(unified_diff(concern.before, concern.after), std::back_inserter(lines));
  }
  return lines;
}

Json json_of(const Waiting& waiting) {
  return {{"path", waiting.item().path},      {"state", state_name(waiting.item().kind)},
          {"in_effect", waiting.in_effect()}, {"reason", waiting.concern.reason},
          {"runs", waiting.item().runs},      {"diff", join(diff_of(waiting), "\n")}};
}

void show(const Waiting& waiting, const HostEnv& host) {
  std::string text =
      styled(host.display(waiting.item().path), Style::bold, STDOUT_FILENO) +
      (waiting.in_effect() ? " has changed: "
                           : fmt::format(" is {}, and not in effect: ", state_name(waiting.item().kind))) +
      printable(waiting.concern.reason) + "\n";
  for (std::string line : diff_of(waiting)) {
    for (std::size_t tab = 0; (tab = line.find('\t', tab)) != std::string::npos;) line.replace(tab, 1, "    ");
    const Style style = line.starts_with('+') ? Style::green : line.starts_with('-') ? Style::red : Style::dim;
    text += "  " + styled(printable(line), style, STDOUT_FILENO) + "\n";
  }
  print(text);
}

// A remote that is accepted or put back gains or loses its login at once.
void tell_live_runs(const HostEnv& host) {
  constexpr int kPatienceMilliseconds = 2000;
  const SessionStore sessions(host.state_dir());
  for (const SessionInfo& run : sessions.list()) {
    const Fd control = run.running ? connect_control(sessions, run.id) : Fd();
    if (control && send_message(control.get(), {"git-reload"})) receive_message(control.get(), kPatienceMilliseconds);
  }
}

// False if it failed.
bool decide(const Waiting& waiting, bool accepts, const HostEnv& host, const HostGit& git, Json* result) {
  try {
    const std::string note = (accepts ? accept : reject)(waiting.store, waiting.concern, git);
    if (is_git_config_file(waiting.item().path)) tell_live_runs(host);
    if (result != nullptr) {
      result->update({{"decision", accepts ? "accepted" : "rejected"}, {"note", note}});
    } else {
      const char* undone = exists(waiting.item().path) ? "put back" : "removed";
      const char* refused = waiting.in_effect() ? undone : "rejected";
      print_line(fmt::format("{} {}{}", accepts ? "accepted" : refused, host.display(waiting.item().path),
                             note.empty() ? "" : "; " + printable(note)));
    }
    return true;
  } catch (const Error& error) {
    if (result != nullptr) result->update({{"decision", "failed"}, {"note", error.what()}});
    print_error(error);
    return false;
  }
}

int ask_about(const std::vector<Waiting>& all, const HostEnv& host, const HostGit& git) {
  bool failed = false;
  for (const Waiting& waiting : all) {
    show(waiting, host);
    std::string answer;
    while (answer.empty() || !contains("arsq", answer.substr(0, 1))) {
      // What was typed before the question, perhaps by a sandbox's escape sequence, is no answer.
      ::tcflush(STDIN_FILENO, TCIFLUSH);
      print(waiting.in_effect() ? "[a]ccept, [r]eject and put back, [s]kip, [q]uit? "
                                : "[a]ccept, [r]eject, [s]kip, [q]uit? ");
      if (!std::getline(std::cin, answer)) answer = "q";
      answer = to_lower(trim(answer));
    }
    if (answer[0] == 'q') break;
    if (answer[0] != 's') failed = !decide(waiting, answer[0] == 'a', host, git, nullptr) || failed;
  }
  return failed ? 1 : 0;
}

int review(ReviewFlags flags) {
  if (connect_to_supervisor())
    throw Error("inside-sandbox", "a sandbox cannot review its own changes", "run this in a terminal of your own",
                kExitDenied);
  if (flags.accept && flags.reject)
    throw Error("usage", "--accept and --reject exclude each other", "give one of them");
  for (const std::string& operand : flags.operands) {
    // An unset variable in a script would otherwise stand for the whole directory.
    if (operand.empty()) throw Error("usage", "a path is empty", "name a file, or give no path for all that waits");
    if (!flags.run && looks_like_run(operand)) {
      flags.run = operand;
    } else {
      flags.paths.push_back(operand);
    }
  }
  const HostEnv host = HostEnv::capture();
  const std::vector<ReviewStore> stores = ReviewStore::all(host.state_dir());
  const HostGit git(host.get("PATH"), [&](const std::string& path) {
    return std::ranges::any_of(stores, [&](const ReviewStore& store) { return is_within(path, store.project()); });
  });
  const std::vector<Waiting> all = find_waiting(flags, host, git);
  const bool decides = flags.accept || flags.reject;
  if (all.empty() && !flags.json)
    print_line(flags.run ? "nothing of that run waits for review" : "nothing waits for review here");
  if (!decides && !flags.json && ::isatty(STDIN_FILENO) == 1 && ::isatty(STDOUT_FILENO) == 1)
    return ask_about(all, host, git);
  bool failed = false;
  Json listed = Json::array();
  for (const Waiting& waiting : all) {
    if (flags.json) listed.push_back(json_of(waiting));
    if (decides) failed = !decide(waiting, flags.accept, host, git, flags.json ? &listed.back() : nullptr) || failed;
    if (!decides && !flags.json) show(waiting, host);
  }
  if (flags.json) print_json(listed);
  if (!decides && !flags.json && !all.empty())
    print_line("to decide: cordon review --accept or --reject, with paths for just some");
  return failed ? 1 : 0;
}

void define(Command& command) {
  auto& flags = command.make_state<ReviewFlags>();
  command.examples = {"cordon review", "cordon review --accept .mcp.json", "cordon review --reject"};
  command.positionals("ID|PATH", flags.operands,
                      "Only this run's, or these files; by default all that wait in this project");
  command.flag("--accept,--yes", flags.accept, "Apply what is held, and keep what has changed");
  command.flag("--reject", flags.reject, "Drop what is held, and put back what has changed");
  command.flag("--json", flags.json, "Print JSON");
  command.action = [&flags] { return review(flags); };
}

const Subcommand kReview{"review", "Accept or put back what runs left for the host to run or trust", define,
                         HelpGroup::after};

}  // namespace
}  // namespace cordon
