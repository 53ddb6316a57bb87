#include "policy/rules/git_remote.h"

#include <algorithm>
#include <array>

#include "base/wildcard.h"
#include "policy/rules/git_config.h"
#include "policy/rules/git_objects.h"
#include "policy/rules/host.h"

namespace cordon {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::string_view kBranches = "refs/heads/";

bool is_ref_name(std::string_view name) {
  const auto is_odd = [](char c) { return static_cast<unsigned char>(c) <= ' ' || contains("~^:?*[\\\x7f", {&c, 1}); };
  return name.starts_with("refs/") && std::ranges::none_of(name, is_odd) && !contains(name, "..") &&
         !contains(name, "//") && !contains(name, "/.");
}

// OLD NEW NAME, and on the first a NUL and the client's capabilities.
bool read_command(std::string_view line, PushRequest& request) {
  if (line.ends_with('\n')) line.remove_suffix(1);
  if (line.starts_with("shallow ")) return is_object_id(line.substr(8));
  const std::size_t end = std::min(line.find('\0'), line.size());
  request.has_options = request.has_options || contains(line.substr(end), "push-options");
  const Strings words = split(line.substr(0, end), ' ');
  if (words.size() != 3 || !is_object_id(words[0]) || !is_object_id(words[1]) || words[0].size() != words[1].size() ||
      !is_ref_name(words[2]) || join(words, " ").size() != end) {
    return false;
  }
  (words[1].find_first_not_of('0') == kNone ? request.deleted : request.updated).push_back(words[2]);
  return true;
}

Verdict refusal(std::string reason, Fix fix = {}) {
  return {.rule = Rule::git_push, .reason = std::move(reason), .fix = std::move(fix)};
}

}  // namespace

std::optional<SshAddress> SshAddress::parse(std::string_view url) {
  if (!is_network_url(url)) return std::nullopt;
  SshAddress address;
  if (url.starts_with("ssh://")) {
    url.remove_prefix(6);
    const std::size_t slash = url.find('/');
    if (slash == kNone) return std::nullopt;
    address = {std::string(url.substr(0, slash)), "", percent_decode(url.substr(slash)).value_or("")};
    if (const std::size_t colon = address.destination.rfind(':');
        colon != kNone && !address.destination.ends_with(']')) {
      address.port = address.destination.substr(colon + 1);
      address.destination.resize(colon);
    }
  } else if (!contains(url, "://")) {
    const std::size_t colon = url.find(':');
    address = {std::string(url.substr(0, colon)), "", std::string(url.substr(colon + 1))};
  }
  std::erase_if(address.destination, [](char c) { return c == '[' || c == ']'; });
  if (address.path.starts_with("/~")) address.path.erase(0, 1);
  // Without its brackets, ssh could take it for an option.
  if (address.destination.starts_with('-') || contains(address.destination, "@-")) return std::nullopt;
  // The path goes into a command line in single quotes.
  const bool usable = !address.path.empty() && !address.path.starts_with('-') && address.path.find('\'') == kNone &&
                      printable(address.path) == address.path && (address.port.empty() || parse_port(address.port));
  return usable ? std::optional(address) : std::nullopt;
}

bool SshAddress::is_same_repository(const SshAddress& other) const {
  return destination == other.destination && port == other.port && split(path, '/') == split(other.path, '/');
}

std::optional<SshCommand> SshCommand::parse(std::string_view line) {
  SshCommand command{std::string(line.substr(0, line.find(' ')))};
  line.remove_prefix(std::min(command.program.size() + 1, line.size()));
  if (command.program == "git-lfs-authenticate" || command.program == "git-lfs-transfer") {
    const std::size_t space = line.rfind(' ');
    if (space == kNone) return std::nullopt;
    command.lfs_operation = line.substr(space + 1);
    if (command.lfs_operation != "download" && command.lfs_operation != "upload") return std::nullopt;
    line = line.substr(0, space);
  } else if (command.program != "git-upload-pack" && command.program != "git-receive-pack" &&
             command.program != "git-upload-archive") {
    return std::nullopt;
  }
  if (line.size() > 1 && line.starts_with('\'') && line.ends_with('\'')) line = line.substr(1, line.size() - 2);
  command.path = line;
  return line.empty() || contains(line, "'") ? std::nullopt : std::optional(command);
}

// Each as its own client quotes it, since few servers use a shell.
std::string SshCommand::line() const {
  return lfs_operation.empty() ? program + " '" + path + "'" : program + " " + shell_word(path) + " " + lfs_operation;
}

PushRequest parse_push_request(std::string_view bytes) {
  PushRequest request;
  std::string_view rest = bytes.substr(0, kLongestPushRequest);
  while (rest.size() >= 4) {
    const auto length = parse_unsigned(rest.substr(0, 4), 16);
    if (length == 0) {
      request.state = PushRequest::State::whole;
      return request;
    }
    if (length > rest.size()) break;
    if (length <= 4 || !read_command(rest.substr(4, *length - 4), request)) return {PushRequest::State::malformed};
    rest.remove_prefix(*length);
  }
  return {bytes.size() >= kLongestPushRequest ? PushRequest::State::malformed : PushRequest::State::incomplete};
}

std::optional<Verdict> vet_pushing(const Strings& globs) {
  return globs.empty() ? std::optional(refusal("this run may not push", {Fix::git_push, "*"})) : std::nullopt;
}

Verdict takes_no_pushes() {
  return refusal("a run may push only to where the repository itself pushes, and not to a submodule's remote");
}

Verdict not_accepted() {
  return {
      .rule = Rule::git_remote,
      .reason = "a run added or changed this remote, so it gets no login until the user accepts it in `cordon review`"};
}

std::optional<Verdict> vet_push(const PushRequest& request, const Strings& globs) {
  if (request.state != PushRequest::State::whole) return refusal("the push is signed, malformed or too long");
  if (!request.deleted.empty()) return refusal("a run may not delete " + request.deleted.front());
  // A server may merge into other branches, or set a pipeline's variables, by them.
  if (request.has_options) return refusal("a run may not send push options");
  for (const std::string& ref : request.updated) {
    const auto covers = [&](const std::string& glob) {
      return wildcard_match(glob.starts_with("refs/") ? glob : std::string(kBranches) + glob, ref);
    };
    if (std::ranges::none_of(globs, covers)) {
      return refusal("this run may not push " + ref,
                     {Fix::git_push, ref.substr(ref.starts_with(kBranches) ? kBranches.size() : 0)});
    }
  }
  return std::nullopt;
}

std::optional<Verdict> vet_git_request(std::string_view method, std::string_view target, std::string_view body,
                                       bool whole, const Strings& globs) {
  constexpr std::array kReads{"GET /info/refs\\?service=git-upload-pack", "POST /git-upload-pack", "GET /info/lfs/*",
                              "GET /gitlab-lfs/objects/*", "POST /info/lfs/locks/verify"};
  constexpr std::array kWrites{"GET /info/refs\\?service=git-receive-pack", "POST /info/lfs/objects/batch",
                               "PUT /info/lfs/objects/*", "PUT /gitlab-lfs/objects/*", "POST /info/lfs/*verify"};
  const std::string request = std::string(method) + " " + std::string(target);
  const std::string_view path = target.substr(0, target.find('?'));
  const bool plain = path.find_first_of("%;\\") == kNone && !contains(path, "..") &&
                     (method == "GET" || method == "PUT" || path == target);
  if (plain && matches_any(kReads, request)) return std::nullopt;
  if (request == "POST /git-receive-pack")
    return globs.empty() ? vet_pushing(globs) : vet_push(parse_push_request(body), globs);
  // Servers differ on a repeated or respelled member, so the word may be nowhere, in any spelling.
  if (request == "POST /info/lfs/objects/batch" && whole && contains(body, "\"download\"") &&
      !contains(to_lower(body), "\"upload\"") && !contains(body, "\\u")) {
    return std::nullopt;
  }
  if (plain && matches_any(kWrites, request)) return vet_pushing(globs);
  return Verdict{.rule = Rule::git_remote, .reason = "it is no part of a fetch or a push"};
}

}  // namespace cordon
