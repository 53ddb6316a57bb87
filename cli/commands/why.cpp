#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/message.h"
#include "base/path.h"
#include "cli/flags/policy_flags.h"
#include "cli/output/output.h"
#include "cli/output/refusal_json.h"
#include "policy/build/remedy.h"
#include "supervisor/hooks/protocol.h"
#include "tiers/resolved_policy.h"

namespace cordon {
namespace {

struct WhyFlags {
  PolicyFlags policy;
  std::optional<std::string> path;
  std::optional<std::string> operation;
  std::optional<std::string> host;
  std::optional<std::string> port;
  std::optional<std::string> method;
  std::optional<std::string> command;
  std::optional<std::string> caller;
  Strings arguments;
  bool self = false;
  bool recent = false;
  bool json = false;
};

Question question_of(const WhyFlags& flags, const HostEnv& host) {
  if (flags.path.has_value() + flags.host.has_value() + flags.command.has_value() != 1) {
    throw Error("usage", "ask about one thing", "give one of --path, --host and --command");
  }
  if (flags.command)
    return {.subject = Question::Subject::command,
            .target = *flags.command,
            .caller = flags.caller.value_or(""),
            .arguments = flags.arguments};
  if (!flags.arguments.empty())
    throw Error("usage", "unexpected argument " + shell_word(flags.arguments[0]), "arguments go with --command");
  if (flags.path) {
    const std::string path = flags.path->starts_with("~/") ? host.home + flags.path->substr(1) : *flags.path;
    const std::string operation = flags.operation.value_or("read");
    if (auto question = Question::parse(Question::Subject::path, join_path(host.cwd, path), operation))
      return *question;
    throw Error("usage", "there is no operation " + shell_word(operation), "use read, write, readwrite or connect");
  }
  std::string target = *flags.host;
  std::string port = flags.port.value_or("443");
  const std::size_t colon = target.rfind(':');
  const bool has_port =
      colon != std::string::npos && !contains(target, "://") && (target.find(':') == colon || target[colon - 1] == ']');
  if (has_port && !flags.port) {
    port = target.substr(colon + 1);
    target.resize(colon);
  }
  if (auto question = Question::parse(Question::Subject::host, target, port, {flags.method.value_or("GET")}))
    return *question;
  throw Error("usage", shell_word(port) + " is not a port", "give 1 to 65535");
}

AnswerText ask(const WhyFlags& flags, const HostEnv& host, const Question& question) {
  const Fd channel = connect_to_supervisor();
  if (!channel && flags.self)
    throw Error("not-in-sandbox", "--self works only inside `cordon run`",
                "leave out --self, and give the run's flags");
  if (!channel) {
    const ResolvedPolicy resolved(settings_from_flags(flags.policy, host, {}), host);
    return answer_with_remedy(question, resolved.answer(question), resolved.policy(), host);
  }
  send_message(channel.get(), question.to_fields());
  const auto answer = AnswerText::from_fields(receive_reply(channel.get()));
  if (!answer)
    throw Error("no-supervisor", "the supervisor's answer was not understood", "use the cordon that started this run");
  return *answer;
}

int explain_recent(const WhyFlags& flags) {
  if (flags.path || flags.host || flags.command) throw Error("usage", "--recent asks about nothing else", "drop one");
  const Fd channel = connect_to_supervisor();
  if (!channel)
    throw Error("not-in-sandbox", "--recent works only inside `cordon run`", "from outside, run `cordon allow`");
  const News news = ask_for_news(channel.get(), {Occasion::asked});
  if (!flags.json) {
    print_line(news.text.empty() ? "cordon has refused nothing since you last asked" : news.text);
    return 0;
  }
  auto refusals = nlohmann::ordered_json::array();
  for (const RefusalText& refusal : news.refusals) refusals.push_back(refusal_json(refusal));
  print_json({{"refusals", refusals}, {"notes", news.notes}, {"text", news.text}});
  return 0;
}

int explain(const WhyFlags& flags) {
  if (flags.recent) return explain_recent(flags);
  const HostEnv host = HostEnv::capture();
  const Question question = question_of(flags, host);
  const AnswerText answer = ask(flags, host, question);
  const std::string operation = question.operation_name();
  if (flags.json) {
    print_json({{"allowed", answer.allowed},
                {"operation", operation},
                {"target", answer.target},
                {"rule", answer.rule},
                {"reason", answer.reason},
                {"origin", answer.origin},
                {"fix", answer.fix}});
    return 0;
  }
  const std::string word =
      answer.allowed ? styled("allowed", Style::green, STDOUT_FILENO) : styled("refused", Style::red, STDOUT_FILENO);
  print_line(fmt::format("{}: {} {}", word, operation, printable(answer.target)));
  print_line(fmt::format("  rule      {}: {}", printable(answer.rule),
                         printable(reason_after_rule(answer.rule, answer.reason))));
  if (!answer.origin.empty()) print_line("  from      " + printable(answer.origin));
  if (!answer.fix.empty()) print_line("  to allow  " + printable(answer.fix));
  return 0;
}

void define(Command& command) {
  auto& flags = command.make_state<WhyFlags>();
  command.option("--path", "PATH", flags.path, "Ask about a file, directory or unix socket");
  command.option("--op", "OP", flags.operation, "read (default), write, readwrite or connect");
  command.option("--host", "HOST|URL", flags.host, "Ask about a host");
  command.option("--port", "PORT", flags.port, "Its port (default 443)");
  command.option("--method", "METHOD", flags.method, "With a URL, the HTTP method (default GET)");
  command.option("--command", "NAME", flags.command, "Ask about a brokered command; its arguments follow --");
  command.option("--caller", "NAME", flags.caller, "The tool that would run it (default: the session)");
  command.flag("--recent", flags.recent, "Inside a run: what was refused since this was last asked");
  command.flag("--self", flags.self, "Ask the run that this is inside; that is the default there");
  command.flag("--json", flags.json, "Print JSON");
  add_policy_flags(command, flags.policy);
  command.command_line = &flags.arguments;
  command.examples = {"cordon why --path ~/.ssh/id_ed25519", "cordon why --path .git/hooks/pre-commit --op write",
                      "cordon why --profile claude --host api.anthropic.com",
                      "cordon why --profile gh-readonly --command gh -- repo delete"};
  command.action = [&flags] { return explain(flags); };
}

const Subcommand kWhy{"why", "Say whether something would be allowed, and by which rule", define, HelpGroup::policy};

}  // namespace
}  // namespace cordon
