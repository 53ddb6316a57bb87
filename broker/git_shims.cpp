#include "broker/git_shims.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/base64.h"
#include "base/error.h"
#include "base/file.h"
#include "base/memory_file.h"
#include "base/message.h"
#include "base/path.h"
#include "base/subprocess.h"
#include "policy/rules/git_objects.h"
#include "policy/rules/git_remote.h"

namespace cordon {
namespace {

constexpr std::size_t kLargestKeyFile = 65536;
constexpr int kSshFailed = 255;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Fd ask(const Strings& request) {
  Fd channel = connect_to_supervisor();
  if (channel && send_message(channel.get(), request)) return channel;
  throw Error("no-supervisor", "cannot ask cordon to act for git: " + errno_text(errno),
              "a shim works only inside the run that made it", kExitDenied);
}

std::string decoded(const std::string& field) {
  return from_base64(field).value_or("");
}

int finish(const Strings& done) {
  write_all(STDOUT_FILENO, decoded(done.at(2)));
  write_all(STDERR_FILENO, decoded(done.at(3)));
  return static_cast<int>(parse_unsigned(done.at(1)).value_or(1));
}

[[noreturn]] void become(const std::string& program, Strings arguments) {
  arguments.insert(arguments.begin(), program);
  ::execvp(program.c_str(), pointer_array(arguments).data());
  throw Error("command-not-found", "cannot run " + program + ": " + errno_text(errno), "", kExitNotFound);
}

std::string read_payload(int fd) {
  if (auto bytes = read_all(fd, kLargestSignedObject)) return std::move(*bytes);
  throw Error("git-not-signed", "cannot read what is to be signed or verified: " + errno_text(errno),
              "it may have at most 1 MiB", kExitDenied);
}

std::optional<std::string> value_of(const Strings& arguments, std::string_view option) {
  const auto found = std::ranges::find(arguments, option);
  return found == arguments.end() || found + 1 == arguments.end() ? std::nullopt : std::optional(found[1]);
}

// Verifying needs no secret. Opening a hidden key to see whose it is would count as a refusal, so the supervisor says.
int run_ssh_keygen(const SigningShim& shim, const Strings& arguments) {
  if (value_of(arguments, "-Y") != "sign") become(shim.program, arguments);
  const std::string key = value_of(arguments, "-f").value_or("");
  const bool is_literal = base_name(key).starts_with(".git_signing_key_tmp");
  const std::string text = is_literal ? try_read_file(key, kLargestKeyFile).value_or("") : "";
  const std::string& file = arguments.back();
  const std::string payload = to_base64(read_payload(open_path(file, O_RDONLY).get()));
  const std::string place = is_literal ? "" : join_path(current_directory(), key);
  Strings done = receive_reply(ask({"git-sign", shim.format, place, is_literal ? "key::" + text : key, payload}).get());
  if (done[0] == "inside") become(shim.program, arguments);
  if (done.at(1) == "0") {
    const Fd signature = open_path(file + ".sig", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (!signature || !write_all(signature.get(), decoded(std::exchange(done.at(2), ""))))
      throw_errno("git-not-signed", "write " + file + ".sig");
  }
  return finish(done);
}

int run_gpg(const SigningShim& shim, const Strings& arguments) {
  const auto key = value_of(arguments, "-bsau");
  const auto file = value_of(arguments, "--verify");
  if (!key && !file) become(shim.program, arguments);
  const std::string keyring = variable("GNUPGHOME").empty() ? variable("HOME") + "/.gnupg" : variable("GNUPGHOME");
  const std::string payload = read_payload(STDIN_FILENO);
  const Strings done =
      receive_reply(ask({key ? "git-sign" : "git-verify", shim.format, join_path(current_directory(), keyring),
                         key ? *key : to_base64(read_payload(open_path(*file, O_RDONLY).get())), to_base64(payload)})
                        .get());
  if (done[0] != "inside") return finish(done);
  if (::dup2(memory_file(payload, O_RDONLY | O_CLOEXEC).get(), STDIN_FILENO) < 0)
    throw_errno("git-not-signed", "keep what is to be signed");
  become(shim.program, arguments);
}

// The options that git and git-lfs give ssh. The supervisor takes only the port.
Strings ssh_request(const Strings& arguments) {
  std::string port;
  std::size_t at = 0;
  for (; at < arguments.size() && arguments[at].starts_with('-'); ++at) {
    const std::string& option = arguments[at];
    if (option == "-p" && at + 1 < arguments.size()) port = arguments[at + 1];
    if (option == "-p" || option == "-o") ++at;
  }
  if (at >= arguments.size()) return {"git-ssh", "", "", "", ""};
  const Strings command(arguments.begin() + static_cast<std::ptrdiff_t>(at) + 1, arguments.end());
  return {"git-ssh", arguments[at], port, join(command, " "), variable("GIT_PROTOCOL")};
}

int run_ssh_inside(const std::string& command, const std::string& note, Strings arguments) {
  arguments.insert(arguments.begin(), {"-c", command + " \"$@\"", command});
  const pid_t child = ::fork();
  if (child == 0) become("/bin/sh", arguments);
  int status = 0;
  if (child < 0 || TEMP_FAILURE_RETRY(::waitpid(child, &status, 0)) < 0) throw_errno("helper-failed", "run ssh");
  if (exit_status_of(status) == kSshFailed) write_all(STDERR_FILENO, "cordon: " + note + "\n");
  return exit_status_of(status);
}

void copy_stream(int from, int to) {
  std::string buffer(65536, 0);
  for (ssize_t got = 0; (got = TEMP_FAILURE_RETRY(::read(from, buffer.data(), buffer.size()))) > 0;) {
    if (!write_all(to, std::string_view(buffer).substr(0, static_cast<std::size_t>(got)))) return;
  }
}

bool read_exactly(std::string& bytes, std::size_t count) {
  for (bytes.resize(bytes.size() + count); count > 0;) {
    const ssize_t got = TEMP_FAILURE_RETRY(::read(STDIN_FILENO, &bytes[bytes.size() - count], count));
    if (got <= 0) return false;
    count -= static_cast<std::size_t>(got);
  }
  return true;
}

// Up to the first flush packet, and not a byte of the pack. A client that gives up asks for no change.
std::string read_push_commands() {
  std::string bytes;
  while (bytes.size() < kLongestPushRequest) {
    if (!read_exactly(bytes, 4)) return "0000";
    const std::uint64_t length = parse_unsigned(bytes.substr(bytes.size() - 4), 16).value_or(0);
    if (length <= 4) break;
    if (!read_exactly(bytes, length - 4)) return "0000";
  }
  return bytes;
}

// The supervisor's replies, in whatever order git and the server get on.
int relay_ssh(int channel, const Message& streams) {
  std::signal(SIGPIPE, SIG_IGN);
  std::jthread errors(copy_stream, streams.fds.at(1).get(), STDERR_FILENO);
  std::jthread output(copy_stream, streams.fds.at(0).get(), STDOUT_FILENO);
  if (streams.fields.at(1) == "push") {
    std::thread([channel] { send_message(channel, {"commands", to_base64(read_push_commands())}); }).detach();
  }
  Message reply = receive_reply_with_fds(channel);
  if (reply.fields[0] == "input") {
    std::thread([input = std::move(reply.fds.at(0))] { copy_stream(STDIN_FILENO, input.get()); }).detach();
    reply = receive_reply_with_fds(channel);
  }
  return finish(reply.fields);
}

int run_ssh(const Strings& arguments) {
  const Fd channel = ask(ssh_request(arguments));
  const Message reply = receive_reply_with_fds(channel.get());
  if (reply.fields[0] == "inside") return run_ssh_inside(reply.fields.at(1), reply.fields.at(2), arguments);
  return reply.fields[0] == "streams" ? relay_ssh(channel.get(), reply) : finish(reply.fields);
}

}  // namespace

std::optional<int> run_git_shim(const std::string& name, const Strings& arguments) {
  if (name == kGitSshShim) return run_ssh(arguments);
  for (const SigningShim& shim : kSigningShims) {
    if (name != shim.name) continue;
    return std::string_view(shim.format) == "ssh" ? run_ssh_keygen(shim, arguments) : run_gpg(shim, arguments);
  }
  return std::nullopt;
}

}  // namespace cordon
