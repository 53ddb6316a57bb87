#include <algorithm>
#include <array>

#include "base/base64.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/wildcard.h"
#include "proxy/credentials/key.h"
#include "proxy/proxy.h"

namespace cordon {
namespace {

using proxy::Wiped;

constexpr std::size_t kLongestSecret = std::size_t{64} << 10;
constexpr auto kTimeToUnlock = std::chrono::seconds(120);
// Keys that were stored for nono are found too.
constexpr std::array kKeyringServices{"cordon", "nono"};
// Each could make a program load code from the workspace.
constexpr std::array kCodePaths{"LD_*",      "GCONV_PATH", "BASH_ENV", "ENV",       "PYTHON*",       "NODE_OPTIONS",
                                "NODE_PATH", "PERL*",      "RUBY*",    "CLASSPATH", "*JAVA_*OPTIONS"};

[[noreturn]] void refuse(const std::string& key, const std::string& fault, const std::string& remedy) {
  throw Error("secret-unavailable", "cannot load the secret " + key + ": " + fault, remedy);
}

// Without the byte-order mark and line ending that editors and helpers add.
std::string cleaned(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  while (text.ends_with('\n') || text.ends_with('\r')) text.remove_suffix(1);
  return std::string(text);
}

// Empty if the helper is not installed where a sandbox cannot write.
std::optional<SubprocessResult> run_helper(Strings argv, const HostEnv& host, const Writable& writable) {
  const Writable untrusted = writable ? writable : [](const std::string&) { return false; };
  const auto program = find_trusted_program(argv[0], host.get("PATH"), untrusted);
  if (!program) return std::nullopt;
  argv[0] = *program;
  Subprocess request{.argv = std::move(argv), .timeout = kTimeToUnlock, .output_limit = kLongestSecret};
  // Only what the helpers need: a loader or module path could lead into the workspace.
  for (const auto& [name, value] : host.variables) {
    const bool wanted = name.starts_with("OP_") || name.starts_with("XDG_") || name.starts_with("DBUS_") ||
                        name.ends_with("DISPLAY") || to_lower(name).ends_with("_proxy") || name == "HOME" ||
                        name == "USER" || name == "LANG" || name == "XAUTHORITY";
    if (wanted) request.environment[name] = value;
  }
  request.environment["PATH"] = trusted_search_path(host.get("PATH"), untrusted);
  return run_subprocess(request);
}

std::string first_line(const std::string& text) {
  return std::string(trim(text.substr(0, std::min<std::size_t>(text.find('\n'), 200))));
}

std::string from_one_password(const std::string& key, const HostEnv& host, const Writable& writable) {
  auto result = run_helper({"op", "read", "--no-newline", key}, host, writable);
  if (!result) {
    refuse(key, "`op` is not on PATH, outside the places that the sandbox can write", "install the 1Password CLI");
  }
  const Wiped output(std::move(result->out));
  if (result->status != 0)
    refuse(key, "op failed: " + first_line(result->err), "run `op signin`, and check the reference");
  return cleaned(output.text);
}

// Empty if there is no such entry.
std::optional<std::string> keyring_entry(const std::string& key, const std::string& service, const std::string& account,
                                         const std::string& other_way, const HostEnv& host, const Writable& writable) {
  auto result = run_helper({"secret-tool", "lookup", "service", service, "username", account}, host, writable);
  if (!result) {
    refuse(key, "it would come from the keyring, but there is no `secret-tool` on PATH that the sandbox cannot write",
           other_way + ", or install libsecret-tools");
  }
  const Wiped output(std::move(result->out));
  if (result->status == 0) return cleaned(output.text);
  if (!result->err.empty()) refuse(key, first_line(result->err), other_way + ", or unlock the keyring");
  return std::nullopt;
}

std::string from_keyring(const std::string& key, const HostEnv& host, const Writable& writable) {
  // The built-in services fall back on the lower-case name of their variable.
  const std::string other_way =
      key == to_lower(key) ? "set " + to_upper(key) : "write env://" + key + " for a variable";
  for (const char* service : kKeyringServices) {
    if (auto value = keyring_entry(key, service, key, other_way, host, writable)) return std::move(*value);
  }
  refuse(key, "it is not in the keyring",
         other_way + ", or run `secret-tool store --label=cordon service cordon username " + shell_word(key) + "`");
}

std::string from_named_keyring(const std::string& key, const HostEnv& host, const Writable& writable) {
  constexpr std::string_view kGoPrefix = "go-keyring-base64:";  // as gh may store it
  const std::string place = key.substr(0, key.find('?')).substr(std::string_view("keyring://").size());
  const std::size_t slash = place.find('/');
  auto value =
      keyring_entry(key, place.substr(0, slash), place.substr(slash + 1), "use another source", host, writable);
  if (!value) refuse(key, "it is not in the keyring", "check the service and the account with `secret-tool search`");
  return value->starts_with(kGoPrefix) ? from_base64(value->substr(kGoPrefix.size())).value_or("") : std::move(*value);
}

std::string from_file(const std::string& key, const HostEnv& host) {
  auto content = try_read_file(host.locate(key.substr(std::string_view("file://").size())), kLongestSecret);
  if (!content) refuse(key, errno_text(errno), "name a readable regular file of at most 64 KiB");
  return cleaned(Wiped(std::move(*content)).text);
}

std::string look_up(const std::string& key, const HostEnv& host, const Writable& writable) {
  check_key_reference(key);
  if (key.starts_with("env://")) {
    const auto found = host.variables.find(key.substr(6));
    if (found == host.variables.end()) refuse(key, "the variable is not set", "export " + key.substr(6));
    return cleaned(found->second);
  }
  if (key.starts_with("file://")) return from_file(key, host);
  if (key.starts_with("op://")) return from_one_password(key, host, writable);
  if (key.starts_with("keyring://")) return from_named_keyring(key, host, writable);
  if (contains(key, "://")) refuse(key, "this kind of reference cannot be used here", "use env:// or file://");
  return from_keyring(key, host, writable);
}

}  // namespace

std::string proxy::run_key_command(const std::string& name, const KeyCommand& command, const HostEnv& host,
                                   const Writable& writable) {
  const Writable untrusted = writable ? writable : [](const std::string&) { return false; };
  const std::string& first = command.argv.at(0);
  const auto program =
      find_trusted_program(std::string(base_name(first)),
                           first.starts_with('/') ? std::string(parent_path(first)) : host.get("PATH"), untrusted);
  if (!program)
    refuse(name, "`" + first + "` is not installed outside the places that the sandbox can write", "install it");
  for (const std::string& argument : command.argv) {
    if (argument.starts_with('/') && exists(argument) && untrusted(canonical_path(argument)))
      refuse(name, "the sandbox can write " + argument + ", which its command names", "move that file");
  }
  Subprocess request{.argv = command.argv, .timeout = command.timeout, .output_limit = kLongestSecret};
  request.argv[0] = *program;
  for (const auto& [variable, value] : host.variables) {
    if (!matches_any(kCodePaths, variable)) request.environment[variable] = value;
  }
  request.environment["PATH"] = trusted_search_path(host.get("PATH"), untrusted);
  SubprocessResult result = run_subprocess(request);
  const Wiped output(std::move(result.out));
  // What it printed is not repeated: the sandbox reads this error.
  if (result.status != 0 || trim(output.text).empty())
    refuse(name, "`" + first + "` gave no key, with status " + std::to_string(result.status),
           "run it by hand to see why");
  return cleaned(output.text);
}

std::string reveal_secret(const std::string& key, const HostEnv& host, const Writable& writable) {
  std::string value = look_up(key, host, writable);
  if (value.empty()) refuse(key, "it is empty", "store the key there");
  if (value.find('\0') != std::string::npos) refuse(key, "it holds a NUL byte", "save it as UTF-8 text, not UTF-16");
  return value;
}

}  // namespace cordon
