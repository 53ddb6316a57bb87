#include "policy/build/why.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/rules/commands.h"
#include "policy/rules/sockets.h"
#include "policy/toolchains/masks.h"

namespace cordon {
namespace {

constexpr std::array<std::string_view, 4> kSubjects{"path", "path", "host", "command"};

bool is_read_as_copy(const Policy& policy, const CanonicalPath& traced) {
  const Substitute kind = substitute_for(policy.files, traced.path, traced.links);
  return kind == Substitute::served || (kind == Substitute::masked && masked_format(traced.path, traced.links));
}

Answer answer_path(const Policy& policy, const Question& question) {
  const CanonicalPath traced = trace_path(question.target);
  const auto status = status_of(traced.path);
  if (traced.loops) return {traced.path, {.rule = Rule::symlink_loop, .reason = "the path is a loop of symlinks"}};
  if (question.subject == Question::Subject::socket || (status && S_ISSOCK(status->st_mode))) {
    return {traced.path, socket_verdict(policy.files, traced.path)};
  }
  const Access access = question.access;
  Verdict verdict = file_verdict(policy.files, traced.path, access);
  if (const Restriction* rule = find_matched_link(policy.files, traced.links, access == Access::read);
      rule != nullptr && verdict.allowed) {
    verdict = explain_file(policy.files, {nullptr, rule}, access, traced.path, false);
  }
  if (access == Access::read && policy.watch >= Watch::refusals && is_read_as_copy(policy, traced)) {
    verdict = {
        .allowed = true, .rule = Rule::masked, .reason = "as a copy without its secrets", .origin = verdict.origin};
  }
  if (verdict.rule == Rule::not_granted && access == Access::read && policy.watch != Watch::none &&
      !policy.files.listed_above.empty() && is_within(policy.files.listed_above, traced.path)) {
    verdict.reason += ", though the names in it can be listed";
  }
  // Without traps the kernel alone decides, and it knows nothing of these rules.
  const bool unguarded = verdict.rule == Rule::protected_ || verdict.rule == Rule::git_directory ||
                         (verdict.rule == Rule::hidden && policy.files.hides_by_name);
  if (policy.watch == Watch::none && unguarded && decide_file(policy.files, traced.path, access).grant != nullptr) {
    verdict = {.allowed = true,
               .rule = Rule::waived,
               .reason = "it is " + verdict.reason + ", but that is waived",
               .origin = Origin::flag("--watch none")};
  }
  return {traced.path, std::move(verdict)};
}

Answer answer_host(const Policy& policy, const Question& question) {
  if (contains(question.target, "://")) {
    const std::optional<Url> url = Url::parse(question.target);
    if (!url)
      throw Error("usage", shell_word(question.target) + " is not a URL that the proxy accepts", "check its spelling");
    Verdict verdict = host_verdict(policy.network, url->server);
    if (verdict.allowed)
      verdict =
          request_verdict(policy.network, question.arguments.empty() ? "GET" : question.arguments[0], *url).verdict;
    return {question.target, std::move(verdict)};
  }
  const std::string target = question.target + ":" + std::to_string(question.port);
  Verdict verdict = host_verdict(policy.network, question.target, question.port);
  if (const auto address = IpAddress::parse(question.target == "localhost" ? "127.0.0.1" : question.target);
      address && !verdict.allowed) {
    Verdict direct = direct_verdict(policy.network, {*address, question.port}, true);
    if (direct.allowed || address->is_loopback()) verdict = std::move(direct);
  }
  return {target, std::move(verdict)};
}

}  // namespace

Verdict file_verdict(const FilePolicy& files, const std::string& path, Access access) {
  FileDecision decision = decide_file(files, path, access == Access::readwrite ? Access::write : access);
  if (access == Access::readwrite && decision.allowed()) {
    if (const FileDecision reading = decide_file(files, path, Access::read); !reading.allowed()) decision = reading;
  }
  return explain_file(files, decision, access, path, is_directory(path));
}

std::optional<Question> Question::parse(Subject about, std::string name, const std::string& detail, Strings words) {
  Question question{.subject = about, .target = std::move(name), .arguments = std::move(words)};
  if (about == Subject::command) {
    question.caller = detail;
  } else if (about == Subject::host) {
    const std::uint64_t number = parse_unsigned(detail).value_or(0);
    if ((number == 0 || number > UINT16_MAX) && !contains(question.target, "://")) return std::nullopt;
    question.port = static_cast<std::uint16_t>(number);
  } else if (detail == "connect") {
    question.subject = Subject::socket;
  } else {
    constexpr std::array kAccesses{Access::read, Access::write, Access::readwrite};
    const auto* found = std::ranges::find(kAccesses, detail, access_name);
    if (found == kAccesses.end()) return std::nullopt;
    question.access = *found;
  }
  return question;
}

std::string Question::operation_name() const {
  return std::string(subject == Subject::path ? access_name(access) : subject == Subject::command ? "run" : "connect");
}

Strings Question::to_fields() const {
  const std::string detail = subject == Subject::command ? caller
                             : subject == Subject::host  ? std::to_string(port)
                                                         : operation_name();
  Strings fields{"why", std::string(kSubjects.at(static_cast<std::size_t>(subject))), target, detail};
  fields.insert(fields.end(), arguments.begin(), arguments.end());
  return fields;
}

std::optional<Question> Question::from_fields(const Strings& fields) {
  if (fields.size() < 4 || fields[2].size() > 4096) return std::nullopt;
  const auto* subject = std::ranges::find(kSubjects, fields[1]);
  if (subject == kSubjects.end()) return std::nullopt;
  return parse(static_cast<Subject>(subject - kSubjects.begin()), fields[2], fields[3],
               {fields.begin() + 4, fields.end()});
}

AnswerText AnswerText::of(const Answer& answer) {
  const Verdict& verdict = answer.verdict;
  return {answer.target,  verdict.allowed,       rule_name(verdict.rule),
          verdict.reason, verdict.origin.text(), verdict.fix.text()};
}

Strings AnswerText::to_fields() const {
  return {"answer", target, allowed ? "yes" : "no", rule, reason, origin, fix};
}

std::optional<AnswerText> AnswerText::from_fields(const Strings& fields) {
  if (fields.size() != 7 || fields[0] != "answer") return std::nullopt;
  return AnswerText{fields[1], fields[2] == "yes", fields[3], fields[4], fields[5], fields[6]};
}

Answer answer_question(const Policy& policy, const Question& question) {
  if (!policy.confined()) {
    return {question.target,
            {.allowed = true, .rule = Rule::unconfined, .reason = "nothing is confined", .origin = policy.mode_origin}};
  }
  if (question.subject == Question::Subject::host) return answer_host(policy, question);
  if (question.subject != Question::Subject::command) return answer_path(policy, question);
  Strings line = question.arguments;
  line.insert(line.begin(), question.target);
  const std::string name(base_name(question.target));
  if (name != question.target && std::ranges::count(brokered_names(policy.commands), name) > 0)
    return {shell_line(line), direct_exec_verdict(name)};
  const std::string caller = question.caller.empty() ? policy.name : question.caller;
  return {shell_line(line),
          invocation_verdict(policy.commands, question.target, caller, question.arguments, policy.environment).verdict};
}

}  // namespace cordon
