#include <unistd.h>

#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "base/file.h"
#include "base/message.h"
#include "cli/flags/command.h"
#include "cli/output/output.h"
#include "supervisor/hooks/protocol.h"

namespace cordon {
namespace {

constexpr std::size_t kLargestEvent = std::size_t{16} << 20;

struct HookFlags {
  std::optional<std::string> occasion;
  std::optional<std::string> reply;
};

int run_hook(const HookFlags& flags) {
  const auto occasion = parse_occasion(flags.occasion.value_or(""));
  if (!occasion || occasion == Occasion::asked)
    throw Error("usage", "there is no event " + shell_word(flags.occasion.value_or("")), "use start, prompt or tool");
  // Read even when it is not needed, since an agent takes a closed pipe for a failure.
  const std::string event = ::isatty(STDIN_FILENO) != 0 ? "" : read_all(STDIN_FILENO, kLargestEvent).value_or("");
  // An agent's own settings may name this hook, and then it also runs outside cordon.
  const Fd channel = connect_to_supervisor();
  if (!channel) return 0;
  const std::string prompt = occasion == Occasion::prompt ? text_member(parse_object(event), "prompt") : "";
  const std::string text = ask_for_news(channel.get(), {*occasion, prompt}).text;
  if (text.empty()) return 0;
  if (flags.reply && to_lower(flags.reply->substr(0, 1)) == flags.reply->substr(0, 1)) {
    print_json({{"additionalContext", text}});  // copilot's events, such as postToolUse
  } else if (flags.reply) {
    print_json({{"hookSpecificOutput", {{"hookEventName", *flags.reply}, {"additionalContext", text}}}});
  } else {
    print_line(text);
  }
  return 0;
}

void define(Command& command) {
  auto& flags = command.make_state<HookFlags>();
  command.positional("EVENT", flags.occasion, "start, prompt or tool", true);
  command.option("--reply", "NAME", flags.reply, "Print the JSON that answers the agent's event of this name");
  command.examples = {"cordon hook tool --reply PostToolUse"};
  command.action = [&flags] { return run_hook(flags); };
}

const Subcommand kHook{"hook", "Print what the model should know; for an agent's hooks", define, HelpGroup::during};

}  // namespace
}  // namespace cordon
