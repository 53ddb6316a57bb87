#include <algorithm>

#include "base/base64.h"
#include "base/file.h"
#include "base/path.h"
#include "broker/git_shims.h"
#include "supervisor/git_access/logins.h"
#include "supervisor/git_access/signer.h"
#include "supervisor/git_access/ssh_remotes.h"

namespace cordon {
namespace {

constexpr std::size_t kLongestField = 4096;

// Signs for the sandbox's git, and reaches the repository's remotes for it.
class GitAccessService : public Service {
 public:
  explicit GitAccessService(Session& session) : host(session) {
    const Policy& policy = session.policy;
    const GitAccess& access = *policy.git_access;
    make_directories(std::string(parent_path(git_remotes_config(policy))));
    if (access.serves_signing) signer.emplace(host);
    http.emplace(host, without_login_stores(access, policy) + login_hint(access, session.host) +
                           (access.serves_ssh ? SshRemotes::install(policy) : ""));
    if (access.serves_ssh) ssh.emplace(host, *http);
  }

  void prepare_command(SandboxLaunch& launch, SandboxServices& services) override {
    http.value().equip(launch, services);
  }

  void stop() override {
    ssh.reset();
    http.reset();
  }

  GitHost host;
  std::optional<GitSigner> signer;
  std::optional<HttpRemotes> http;
  std::optional<SshRemotes> ssh;
};

// A tool has the rights of its own policy, and no others. Only a brokered git may sign.
template <typename Part>
Part& part_for(const Request& request, std::optional<Part> GitAccessService::* part, bool for_git_too) {
  std::optional<Part>& found = request.session.service<GitAccessService>().*part;
  const Policy* asker = request.requester.policy;
  if (found && (asker == &request.session.policy || (for_git_too && asker->name == "git"))) return *found;
  throw Error("bad-request", "this run does not serve that request", "", kExitDenied);
}

bool is_format(const std::string& name) {
  return std::ranges::count(kSigningShims, name, &SigningShim::format) > 0;
}

}  // namespace

std::unique_ptr<Service> start_git_access(Session& session) {
  return session.policy.git_access ? std::make_unique<GitAccessService>(session) : nullptr;
}

RequestHandler parse_git_sign(const Message& message) {
  const Strings& fields = message.fields;
  if (fields.size() != 5 || !is_format(fields[1]) || fields[2].size() > kLongestField) return {};
  const auto payload = from_base64(fields[4]);
  if (!payload) return {};
  GitSignRequest asked{fields[1], fields[2], fields[3], *payload, parse_unsigned_object(*payload)};
  return [asked = std::move(asked)](Request& request) {
    part_for(request, &GitAccessService::signer, true).sign(request, asked);
  };
}

RequestHandler parse_git_verify(const Message& message) {
  const Strings& fields = message.fields;
  if (fields.size() != 5 || !is_format(fields[1]) || fields[1] == "ssh" || fields[2].size() > kLongestField) return {};
  const auto signature = from_base64(fields[3]);
  const auto payload = from_base64(fields[4]);
  if (!signature || !payload || !signature->starts_with("-----BEGIN ")) return {};
  return [asked = GitVerifyRequest{fields[1], fields[2], *signature, *payload}](Request& request) {
    part_for(request, &GitAccessService::signer, true).verify(request, asked);
  };
}

RequestHandler parse_git_ssh(const Message& message) {
  const Strings& fields = message.fields;
  if (fields.size() != 5 || std::ranges::any_of(fields, [](auto& field) { return field.size() > kLongestField; }))
    return {};
  SshRequest asked{.command = SshCommand::parse(fields[3])};
  asked.address = {fields[1], fields[2], asked.command ? asked.command->path : ""};
  if (fields[4] == "version=1" || fields[4] == "version=2") asked.protocol = fields[4];
  return [asked = std::move(asked)](Request& request) {
    part_for(request, &GitAccessService::ssh, false).serve(request, asked);
  };
}

// The user has accepted or put back something of git's config.
RequestHandler parse_git_reload(const Message& message) {
  if (message.fields.size() != 1) return {};
  return [](Request& request) {
    auto& service = request.session.service<GitAccessService>();
    service.host.reload();
    service.http.value().update();
    request.reply({"reloaded"});
  };
}

}  // namespace cordon
