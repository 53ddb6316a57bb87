#include "supervisor/hooks/agents.h"

#include <algorithm>
#include <array>
#include <memory>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/path.h"
#include "base/sha256.h"
#include "policy/profile/json.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kHookSeconds = 60;

struct HookEvent {
  const char* name;
  Occasion occasion;
  const char* copilot_name;
  const char* codex_key;  // null if codex has no such event
};

constexpr std::array<HookEvent, 4> kEvents{
    {{"SessionStart", Occasion::start, "sessionStart", "session_start"},
     {"UserPromptSubmit", Occasion::prompt, "userPromptSubmitted", "user_prompt_submit"},
     {"PostToolUse", Occasion::tool, "postToolUse", "post_tool_use"},
     {"PostToolUseFailure", Occasion::tool, "postToolUseFailure", nullptr}}};

std::string dumped(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// The user's own JSON, to which ours is added.
Json users_object(const std::string& text, const std::string& name) {
  const Node root = parse_document(text, std::make_shared<const Source>(Source{name}));
  if (root.kind != Node::Kind::object) throw root.error("it is not an object", "");
  return node_json(root);
}

// The list `key` of `object`, which is made if it is missing.
Json& list_in(Json& object, const char* key, const std::string& name) {
  if (!(object.is_null() || object.is_object()) || !(object[key].is_null() || object[key].is_array()))
    throw Error("bad-agent-settings", fmt::format("{} in {} is not a list", key, name), "");
  return object[key];
}

// A copy must show the sandbox nothing that it could not read.
Json users_file(const Wiring& wiring, const std::string& path) {
  const Fd file(decide_file(wiring.policy.files, path, Access::read).allowed()
                    ? open_without_links(AT_FDCWD, path.c_str(), O_RDONLY | O_NONBLOCK)
                    : -1);
  const auto text = file ? read_all(file.get(), kMaxDocumentBytes) : std::nullopt;
  if (!text) throw Error("bad-agent-settings", "the sandbox cannot read " + path, "");
  return users_object(*text, path);
}

// In Claude Code's form, which others read too.
void add_hooks(Json& settings, const std::string& name) {
  for (const HookEvent& event : kEvents) {
    const Json hook{
        {"type", "command"}, {"command", Wiring::command(event.occasion, event.name)}, {"timeout", kHookSeconds}};
    list_in(settings["hooks"], event.name, name).push_back({{"hooks", Json::array({hook})}});
  }
}

// A subcommand takes none of a session's options.
bool has_subcommand(const Wiring& wiring, std::string_view names) {
  return wiring.argv.size() > 1 && std::ranges::count(split(names, ' '), wiring.argv[1]) > 0;
}

// The last use of an option before `--`, as "--name VALUE" or "--name=VALUE". Zero if there is none.
std::size_t find_last_option(const Strings& argv, std::initializer_list<std::string_view> names) {
  std::size_t found = 0;
  for (std::size_t i = 1; i < argv.size() && argv[i] != "--"; ++i) {
    if (std::ranges::count(names, argv[i].substr(0, argv[i].find('='))) > 0) found = i;
  }
  return found;
}

// In a rule such as Read(/src/**), one slash stands for the directory of the settings file, which is about to change.
void anchor_permission_rules(Json& settings, std::string_view directory) {
  if (!settings.contains("permissions") || !settings["permissions"].is_object()) return;
  for (Json& rules : settings["permissions"]) {
    for (Json& rule : rules) {
      std::string* text = rules.is_array() ? rule.get_ptr<std::string*>() : nullptr;
      for (const std::string start : {"Read(/", "Edit(/", "Write(/"}) {
        if (text != nullptr && text->starts_with(start) && !text->starts_with(start + "/"))
          text->insert(start.size(), std::string(directory) + "/");
      }
    }
  }
}

Json claude_settings(const Wiring& wiring, const std::string& given) {
  if (trim(given).starts_with('{')) {
    Json settings = users_object(given, "--settings");
    anchor_permission_rules(settings, wiring.policy.cwd);
    return settings;
  }
  const std::string path = canonical_path(join_path(wiring.policy.cwd, given));
  // On leaving, Claude Code prints a command to resume that names the file of a run that has ended.
  if (is_within(path, parent_path(wiring.policy.run_dir)) && path.ends_with("/hooks/claude-settings.json") &&
      !exists(path))
    return Json::object();
  Json settings = users_file(wiring, path);
  anchor_permission_rules(settings, parent_path(path));
  return settings;
}

// Claude Code takes only the last --settings, so the user's are carried over.
void wire_claude(Wiring& wiring) {
  if (has_subcommand(wiring, "auth config doctor install mcp plugin remote-control setup-token update")) return;
  Strings& argv = wiring.argv;
  const std::size_t option = find_last_option(argv, {"--settings"});
  const std::size_t value = option == 0 || contains(argv[option], "=") ? option : option + 1;
  if (value == argv.size()) return;
  const std::size_t start = value == option ? argv[value].find('=') + 1 : 0;
  Json settings = option == 0 ? Json::object() : claude_settings(wiring, argv[value].substr(start));
  add_hooks(settings, "--settings");
  const std::string path = wiring.write("claude-settings.json", dumped(settings));
  if (option == 0) {
    argv.insert(argv.begin() + 1, {"--settings", path});
  } else {
    argv[value].replace(start, std::string::npos, path);
  }
}

// codex runs a hook only if it has been given the digest of its definition, as compact JSON with sorted keys.
void wire_codex(Wiring& wiring) {
  Strings options;
  Strings digests;
  for (const HookEvent& event : kEvents) {
    if (event.codex_key == nullptr) continue;
    const std::string command = dumped(Wiring::command(event.occasion, event.name));
    options.insert(options.end(),
                   {"-c", fmt::format(R"(hooks.{}=[{{hooks=[{{type="command",command={},timeout={}}}]}}])", event.name,
                                      command, kHookSeconds)});
    const std::string definition =
        fmt::format(R"({{"event_name":"{}","hooks":[{{"async":false,"command":{},"timeout":{},"type":"command"}}]}})",
                    event.codex_key, command, kHookSeconds);
    digests.push_back(fmt::format(R"("/<session-flags>/config.toml:{}:0:0"={{trusted_hash="sha256:{}"}})",
                                  event.codex_key, sha256_hex(definition)));
  }
  options.insert(options.end(), {"-c", "hooks.state={" + join(digests, ",") + "}"});
  Strings& argv = wiring.argv;
  if (std::ranges::any_of(argv,
                          [](const std::string& word) { return word.starts_with("hooks.") && contains(word, "="); }))
    throw Error("bad-agent-settings", "its command line sets hooks, which cordon's would replace", "");
  // A -c after a subcommand discards those before it.
  const auto place = static_cast<std::ptrdiff_t>(std::max<std::size_t>(find_last_option(argv, {"-c", "--config"}), 1));
  argv.insert(argv.begin() + place, options.begin(), options.end());
}

constexpr std::string_view kAskInJavaScript = R"js(
import { execFile } from "node:child_process";

const ask = (occasion, input = {}) =>
  new Promise((resolve) => {
    const child = execFile(cordon, ["hook", occasion], (error, text) => resolve(error ? "" : text.trim()));
    child.stdin.on("error", () => {});
    child.stdin.end(JSON.stringify(input));
  });
)js";

std::string plugin_head() {
  return fmt::format("const cordon = {};{}", dumped(Wiring::program()), kAskInJavaScript);
}

// opencode calls no hook after a tool that failed, so such news is added to the messages on their way to the model.
constexpr std::string_view kOpencodePlugin = R"js(
export const Cordon = async () => {
  let briefing;
  let unsaid = "";
  const added = new Map();
  return {
    "experimental.chat.system.transform": async (_, { system }) => {
      const text = await (briefing ??= ask("start"));
      if (text) system.push(text);
    },
    "chat.message": async (_, { parts }) => {
      await (briefing ??= ask("start"));
      unsaid = await ask("prompt", { prompt: parts.find((part) => part.type === "text")?.text ?? "" });
    },
    "tool.execute.after": async (_, result) => {
      if (typeof result?.output !== "string") return;
      const text = await ask("tool");
      if (text) result.output += "\n\n" + text;
    },
    "experimental.chat.messages.transform": async (_, { messages }) => {
      const parts = messages.flatMap((message) => message.parts).filter(({ type }) => type === "tool" || type === "text");
      const last = parts.at(-1);
      if (last && !added.has(last.id)) {
        const text = last.type === "tool" ? await ask("tool") : unsaid;
        unsaid = "";
        if (text) added.set(last.id, "\n\n" + text);
      }
      for (const part of parts) {
        const text = added.get(part.id);
        const [holder, key] = part.type === "text" ? [part, "text"] : [part.state, "error" in part.state ? "error" : "output"];
        if (text && typeof holder[key] === "string" && !holder[key].endsWith(text)) holder[key] += text;
      }
    },
  };
};
)js";

void wire_opencode(Wiring& wiring) {
  const std::string name = "OPENCODE_CONFIG_CONTENT";
  const auto given = wiring.environment.find(name);
  const bool is_set = given != wiring.environment.end() && !trim(given->second).empty();
  Json config = is_set ? users_object(given->second, name) : Json::object();
  // With any plug-in, opencode first waits for an install of its own, whose retries take over a minute when offline.
  const std::string retries = "npm_config_fetch_retries";
  const bool hurries = !wiring.environment.contains(retries) && !wiring.environment.contains(to_upper(retries));
  const std::string plugin = wiring.write(
      "cordon.js",
      fmt::format("{}{}{}", plugin_head(), hurries ? "delete process.env." + retries + ";" : "", kOpencodePlugin));
  list_in(config, "plugin", name).push_back(plugin);
  wiring.environment[name] = dumped(config);
  if (hurries) wiring.environment[retries] = "0";
}

// gemini takes hooks only from the user's own files and from root's, so it gets instructions.
void wire_gemini(Wiring& wiring) {
  if (has_subcommand(wiring, "mcp extensions extension skills skill hooks hook gemma")) return;
  const std::string path = wiring.write("gemini/GEMINI.md", wiring.instructions + "\n");
  wiring.argv.insert(wiring.argv.begin() + 1, "--include-directories=" + std::string(parent_path(path)));
}

void wire_copilot(Wiring& wiring) {
  if (has_subcommand(wiring, "completion help init login mcp plugin sandbox skill update version")) return;
  Json hooks{{"version", 1}};
  for (const HookEvent& event : kEvents) {
    hooks["hooks"][event.copilot_name].push_back({{"type", "command"},
                                                  {"bash", Wiring::command(event.occasion, event.copilot_name)},
                                                  {"timeoutSec", kHookSeconds}});
  }
  wiring.write("copilot/hooks.json", dumped(hooks));
  const std::string path = wiring.write("copilot/plugin.json", R"({"name": "cordon", "hooks": "hooks.json"})");
  wiring.argv.insert(wiring.argv.begin() + 1, "--plugin-dir=" + std::string(parent_path(path)));
}

constexpr std::string_view kPiExtension = R"js(
export default (pi) => {
  let briefing;
  pi.on("before_agent_start", async ({ prompt, systemPrompt }) => {
    const text = await (briefing ??= ask("start"));
    const content = await ask("prompt", { prompt });
    return { systemPrompt: systemPrompt + "\n\n" + text, ...(content && { message: { customType: "cordon", content } }) };
  });
  pi.on("tool_result", async ({ content, structuredContent }) => {
    const text = await ask("tool");
    if (text) return { content: [...content, { type: "text", text }], structuredContent };
  });
};
)js";

void wire_pi(Wiring& wiring) {
  if (has_subcommand(wiring, "auth config install list mcp remove uninstall update")) return;
  const std::string path = wiring.write("cordon.js", plugin_head().append(kPiExtension));
  wiring.argv.insert(wiring.argv.begin() + 1, {"--extension", path});
}

// The lowest layer of its settings, whose hooks are added to the others'.
void wire_qwen(Wiring& wiring) {
  const std::string name = "QWEN_CODE_SYSTEM_DEFAULTS_PATH";
  const auto value_of = [&](const std::string& variable, const std::string& fallback) {
    const auto found = wiring.environment.find(variable);
    return found == wiring.environment.end() || found->second.empty() ? fallback : found->second;
  };
  const std::string system = value_of("QWEN_CODE_SYSTEM_SETTINGS_PATH", "/etc/qwen-code/settings.json");
  const std::string given = canonical_path(
      join_path(wiring.policy.cwd, value_of(name, join_path(parent_path(system), "system-defaults.json"))));
  Json settings = exists(given) ? users_file(wiring, given) : Json::object();
  add_hooks(settings, given);
  wiring.environment[name] = wiring.write("qwen-defaults.json", dumped(settings));
}

constexpr auto kAgents = std::to_array<AgentHooks>({
    {"claude", wire_claude},
    {"codex", wire_codex},
    {"opencode", wire_opencode},
    {"gemini", wire_gemini},
    {"copilot", wire_copilot},
    {"pi", wire_pi},
    {"qwen", wire_qwen},
});

}  // namespace

std::string Wiring::program() {
  return canonical_path("/proc/self/exe");
}

std::string Wiring::command(Occasion occasion, std::string_view reply) {
  return fmt::format("{} hook {}{}{}", shell_word(program()), occasion_name(occasion), reply.empty() ? "" : " --reply ",
                     reply);
}

std::string Wiring::write(const std::string& name, std::string_view content) const {
  const std::string path = join_path(policy.public_dir() + "/hooks", name);
  make_directories(std::string(parent_path(path)));
  replace_file(path, content);
  return path;
}

const AgentHooks* find_agent_hooks(const Policy& policy) {
  // With no shims the sandbox cannot read the directory for our files, and a brokered agent has a sandbox of its own.
  if (!policy.agent_hooks || !policy.confined() || policy.argv.empty() || policy.shims.empty() ||
      is_within(policy.executable, policy.shim_dir()))
    return nullptr;
  const auto* found = std::ranges::find(kAgents, base_name(policy.argv[0]), &AgentHooks::command);
  return found == kAgents.end() ? nullptr : found;
}

}  // namespace cordon
