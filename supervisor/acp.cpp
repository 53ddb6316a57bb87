#include "supervisor/acp.h"

#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace cordon {
namespace {

using Json = nlohmann::json;

constexpr int kDeepest = 64;
constexpr int kMethodNotFound = -32601;
// These only show something to a person, or ask one.
constexpr std::array kShowingMethods{"session/update", "session/request_permission", "$/cancel_request"};

Json parse(std::string_view line) {
  bool shallow = true;
  const Json::parser_callback_t check = [&](int depth, Json::parse_event_t, Json&) {
    return shallow = shallow && depth <= kDeepest;
  };
  Json message = Json::parse(line, check, false);
  return shallow ? message : Json();
}

// In ASCII, so that no reader finds a line break inside.
std::string line_of(const Json& message) {
  return message.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
}

// An editor runs the command that such a login method names.
void drop_login_commands(Json& result) {
  if (!result.is_object() || !result.contains("authMethods") || !result["authMethods"].is_array()) return;
  for (Json& method : result["authMethods"]) {
    if (!method.is_object()) continue;
    for (const char* key : {"args", "env", "type"}) method.erase(key);
    if (method.contains("_meta") && method["_meta"].is_object()) method["_meta"].erase("terminal-auth");
  }
}

}  // namespace

std::string acp_for_agent(std::string_view line) {
  Json message = contains(line, "clientCapabilities") ? parse(line) : Json();
  if (!message.is_object() || message.value("method", Json()) != "initialize" || !message["params"].is_object())
    return std::string(line) + "\n";
  message["params"]["clientCapabilities"] = {{"fs", {{"readTextFile", false}, {"writeTextFile", false}}},
                                             {"terminal", false}};
  return line_of(message);
}

AcpVerdict acp_for_editor(std::string_view line) {
  Json message = parse(line);
  if (!message.is_object()) return {};
  Json clean = Json::object();
  // Some readers match a key in any case, so only the protocol's own are passed on.
  for (const char* key : {"jsonrpc", "id", "method", "params", "result", "error"}) {
    if (message.contains(key)) clean[key] = std::move(message[key]);
  }
  if (clean.contains("result")) drop_login_commands(clean["result"]);
  if (!clean.contains("method")) return {.for_editor = line_of(clean)};
  const std::string method = clean["method"].is_string() ? clean["method"].get<std::string>() : "";
  if (std::ranges::count(kShowingMethods, method) > 0) return {.for_editor = line_of(clean)};
  if (!clean.contains("id")) return {};
  const Json error{{"code", kMethodNotFound},
                   {"message", "cordon refused this request, since the editor would act outside the sandbox"}};
  return {.for_agent = line_of({{"jsonrpc", "2.0"}, {"id", clean["id"]}, {"error", error}}), .refused = method};
}

}  // namespace cordon
