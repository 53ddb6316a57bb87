#include "supervisor/git_access/git_host.h"

#include <algorithm>

#include "base/base64.h"
#include "base/path.h"
#include "policy/build/git_settings.h"
#include "supervisor/live_policy.h"

namespace cordon {
namespace {

// Long enough to touch a security key, or to answer a dialog.
constexpr std::chrono::seconds kPatience{120};

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) result += c == '\n' ? "\\n" : c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return result + '"';
}

}  // namespace

GitHost::GitHost(Session& its_session) : session(its_session), access_(session.policy.git_access) {}

std::shared_ptr<const GitAccess> GitHost::access() const {
  const std::lock_guard lock(mutex_);
  return access_;
}

void GitHost::reload() {
  const Policy& policy = current_policy(session);
  // The sandbox could then have changed the config unseen.
  if (policy.watch == Watch::none || policy.waivers.has(Guarantee::protect) || policy.waivers.has(Guarantee::handover))
    return;
  const std::lock_guard lock(mutex_);
  GitAccess fresh = *access_;
  read_git_settings(fresh, policy, session.host, session.writable);
  access_ = std::make_shared<const GitAccess>(std::move(fresh));
}

Environment GitHost::environment() const {
  return git_helper_environment(session.host, session.writable);
}

Subprocess GitHost::program(const std::string& name, const Strings& arguments) const {
  const std::string spelled = name.starts_with("~/") ? session.host.home + name.substr(1) : name;
  const std::string places = contains(spelled, "/") ? std::string(parent_path(spelled)) : session.host.get("PATH");
  const auto path = find_trusted_program(std::string(base_name(spelled)), places, session.writable);
  if (!path) {
    throw Error("helper-failed", name + " is not installed on the host, outside the places that a sandbox can write",
                "install it, or correct your git config", kExitDenied);
  }
  Subprocess request{.argv = {*path}, .environment = environment(), .timeout = kPatience, .own_session = true};
  request.argv.insert(request.argv.end(), arguments.begin(), arguments.end());
  return request;
}

bool GitHost::is_writable(const std::string& path) const {
  const CanonicalPath traced = trace_path(path);
  // ~/.ssh stays hidden in a writable HOME, and /dev/null holds nothing.
  const auto is_open = [&](const std::string& each) {
    const Restriction* rule = decide_file(current_policy(session).files, each, Access::write).restriction;
    return each != "/dev/null" && session.writable(each) && (rule == nullptr || !rule->hides);
  };
  return is_open(traced.path) || std::ranges::any_of(traced.links, is_open);
}

void GitHost::require_unwritable(const std::string& command) const {
  std::string words = command;
  std::ranges::replace_if(words, [](char c) { return contains("\t\n!'\"=;|&<>()", {&c, 1}); }, ' ');
  for (const std::string& word : split(words, ' ')) {
    if (!word.starts_with('/') && !word.starts_with("~/") && !word.starts_with("$HOME/")) continue;
    const std::size_t slash = word.find('/');
    if (!is_writable((slash == 0 ? "" : session.host.home) + word.substr(slash))) continue;
    throw Error("helper-failed", "your git config names " + word + ", which a sandbox can change",
                "keep it outside the writable paths", kExitDenied);
  }
}

Subprocess GitHost::shell(const std::string& command, const Strings& arguments) const {
  require_unwritable(command);
  Strings words{"-c", command + " \"$@\"", command};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return program("/bin/sh", words);
}

void GitHost::record_push(const std::string& url, const PushRequest& push) const {
  if (!push.updated.empty())
    session.log.record(Event("git_push").text("remote", remote_text(url)).list("refs", push.updated));
}

void GitHost::refuse(const Request& request, const Denial& denial) const {
  session.log.refused(request.requester.policy->name, denial, request.requester.pid);
  const Fix& fix = denial.verdict.fix;
  throw Error(denial.operation == Operation::sign ? "git-not-signed" : "git-remote-refused",
              "cannot " + denial.operation.name() + " " + denial.target + ": " + denial.verdict.reason,
              fix ? "the user can run: `cordon allow " + run_label(session.run) + " " + fix.text() + "`" : "",
              kExitDenied);
}

Strings done_fields(const SubprocessResult& result) {
  return {"done", std::to_string(result.status), to_base64(result.out), to_base64(result.err)};
}

std::string config_line(std::string_view section, std::string_view subsection, std::string_view key,
                        std::string_view value) {
  return "[" + std::string(section) + (subsection.empty() ? "" : " " + quoted(subsection)) + "] " + std::string(key) +
         " = " + quoted(value) + "\n";
}

}  // namespace cordon
