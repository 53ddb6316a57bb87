#include "supervisor/git_access/signer.h"

#include <algorithm>

#include "base/file.h"
#include "base/path.h"
#include "base/sha256.h"
#include "broker/git_shims.h"
#include "broker/shim.h"
#include "supervisor/live_policy.h"

namespace cordon {
namespace {

constexpr std::size_t kLargestSignerList = std::size_t{16} << 20;
constexpr std::size_t kLargestSignature = 65536;

// The key itself, if `key` is not the name of a file.
std::optional<std::string> literal_ssh_key(std::string_view key) {
  if (key.starts_with("key::")) return std::string(key.substr(5));
  return key.starts_with("ssh-") ? std::optional(std::string(key)) : std::nullopt;
}

bool is_own_key(const GitSigning& signing, const GitSignRequest& asked, const HostEnv& host) {
  if (asked.format != signing.format) return false;
  // git then names the committer, or what gpg.ssh.defaultKeyCommand gave it.
  if (signing.key.empty()) return signing.format == "ssh" || asked.key == asked.object.value().signer.text();
  if (asked.key == signing.key) return true;
  if (signing.format != "ssh") return false;
  if (const auto literal = literal_ssh_key(signing.key))
    return trim(*literal) == trim(literal_ssh_key(asked.key).value_or(""));
  return signing.key.starts_with("~/") && asked.key == host.get("HOME") + signing.key.substr(1);
}

// As a test suite's is.
bool sandbox_holds(const Request& request, const std::string& keyring) {
  const Policy* asker = request.requester.policy;
  const Policy& policy = asker == &request.session.policy ? current_policy(request.session) : *asker;
  return keyring.starts_with('/') && exists(keyring) &&
         decide_file(policy.files, canonical_path(keyring), Access::write).allowed();
}

Event signature_event(const GitSigning& signing, const GitSignRequest& asked, const Requester& requester) {
  const CommitOrTag& object = asked.object.value();
  Event event("git_sign");
  event.text("kind", object.is_tag ? "tag" : "commit").text("subject", object.subject);
  event.text(object.is_tag ? "object" : "tree", object.target).list("parents", object.parents);
  event.text("signer", object.signer.text()).text("format", signing.format).text("signing_id", signing.key);
  event.text("payload_sha256", sha256_hex(asked.payload)).number("pid", requester.pid);
  return event;
}

}  // namespace

GitSigner::GitSigner(GitHost& host) : host_(host), directory_(host.session.policy.run_dir + "/signing") {
  const Policy& policy = host.session.policy;
  const auto access = host.access();
  std::string config;
  Strings names;
  for (const SigningShim& shim : kSigningShims)
    config += config_line("gpg", shim.format, "program", join_path(policy.shim_dir(), names.emplace_back(shim.name)));
  install_shims(policy.shim_dir(), names);
  config += list_for_sandbox("allowedsignersfile") + list_for_sandbox("revocationfile");
  if (access->get("gpg.ssh.defaultkeycommand"))
    config += config_line("gpg", "ssh", "defaultKeyCommand", "echo key::chosen on the host");
  if (access->sign == false) {
    config += config_line("commit", "", "gpgSign", "false") + config_line("tag", "", "gpgSign", "false") +
              config_line("tag", "", "forceSignAnnotated", "false");
  }
  // A push certificate is neither a commit nor a tag.
  if (access->get("push.gpgsign")) config += config_line("push", "", "gpgSign", "false");
  replace_file(git_signing_config(policy), config);
}

// These lists of public keys are mostly kept in ~/.ssh, which is hidden.
std::string GitSigner::list_for_sandbox(const char* key) const {
  const Session& session = host_.session;
  const std::string name = host_.access()->get(std::string("gpg.ssh.") + key).value_or("");
  if (!name.starts_with('/') && !name.starts_with("~/")) return "";
  const std::string spelled = name.starts_with('/') ? name : session.host.home + name.substr(1);
  if (host_.is_writable(spelled)) return "";
  const std::string path = canonical_path(spelled);
  const FilePolicy& files = session.policy.files;
  for (const auto* rules : {&files.restrictions, &files.inactive}) {
    for (const Restriction& rule : *rules) {
      if (rule.hides && rule.lifting != Lifting::by_bypass && rule.reach(path) == Reach::covered) return "";
    }
  }
  const auto text = try_read_file(path, kLargestSignerList);
  if (!text || contains(*text, "PRIVATE KEY")) return "";
  const std::string copy = join_path(parent_path(git_signing_config(session.policy)), key);
  replace_file(copy, *text);
  return config_line("gpg", "ssh", key, copy);
}

std::string GitSigner::program(const std::string& format) const {
  std::string name = std::ranges::find(kSigningShims, format, &SigningShim::format)->program;
  const auto access = host_.access();
  for (const auto& [key, value] : access->config) {
    if (value && (key == "gpg." + format + ".program" || (key == "gpg.program" && format == "openpgp"))) name = *value;
  }
  return name;
}

std::string GitSigner::ssh_key_file(const GitAccess& access, int lifeline) const {
  std::string key = access.signing.value().key;
  if (const auto command = access.get("gpg.ssh.defaultkeycommand"); command && key.empty()) {
    Subprocess listing = host_.shell(*command, {});
    listing.lifeline = lifeline;
    const std::string keys = run_subprocess(listing).out;
    key = keys.substr(0, keys.find('\n'));
    if (!literal_ssh_key(key)) key.clear();
  }
  if (const auto literal = literal_ssh_key(key)) {
    replace_file(directory_ + "/key.pub", *literal + "\n");
    return directory_ + "/key.pub";
  }
  if (!key.starts_with('/') && !key.starts_with("~/")) {
    throw Error("git-not-signed", "your git config names no ssh key to sign with",
                "set user.signingKey to a public key, or to the absolute path of one", kExitDenied);
  }
  host_.require_unwritable(key);
  return key.starts_with('/') ? key : host_.session.host.home + key.substr(1);
}

// The payload is in a file named `payload`, which is the program's input too.
SubprocessResult GitSigner::run(const std::string& format, const Strings& arguments, const std::string& payload,
                                int lifeline) const {
  replace_file(directory_ + "/payload", payload);
  const Fd input = open_path(directory_ + "/payload", O_RDONLY);
  Subprocess request = host_.program(program(format), arguments);
  request.input = input.get();
  request.lifeline = lifeline;
  return run_subprocess(request);
}

void GitSigner::sign(const Request& request, const GitSignRequest& asked) {
  if (sandbox_holds(request, asked.keyring)) return request.reply({"inside"});
  const std::lock_guard lock(mutex_);
  const std::string what = !asked.object ? "data" : asked.object->is_tag ? "a tag" : "a commit";
  // The user may have accepted another identity since.
  if (host_.access()->sign == true && vet_signing(*host_.access(), asked.object)) host_.reload();
  const auto access = host_.access();
  if (const auto refusal = vet_signing(*access, asked.object)) host_.refuse(request, {Operation::sign, what, *refusal});
  const GitSigning& signing = access->signing.value();
  if (!is_own_key(signing, asked, host_.session.host)) {
    host_.refuse(request, {Operation::sign,
                           what,
                           {.rule = Rule::git_sign, .reason = "only the key that your git config names may sign"}});
  }
  make_directories(directory_);
  const int lifeline = request.channel.get();
  const std::string file = directory_ + "/payload";
  SubprocessResult result;
  if (signing.format == "ssh") {
    ::unlink((file + ".sig").c_str());
    result =
        run("ssh", {"-Y", "sign", "-n", "git", "-f", ssh_key_file(*access, lifeline), file}, asked.payload, lifeline);
    result.out = try_read_file(file + ".sig", kLargestSignature).value_or("");
  } else {
    const std::string key = signing.key.empty() ? signing.identity.email : signing.key;
    const std::string user = signing.key.empty() && !signing.identity.name.empty() ? signing.identity.text() : key;
    result = run(signing.format, {"--status-fd=2", "-bsau", user}, asked.payload, lifeline);
  }
  if (result.status == 0) {
    host_.session.log.record(signature_event(signing, asked, request.requester));
  } else {
    const std::string cause = program(signing.format) +
                              " failed on the host; if the key is locked, sign once in another terminal to unlock it";
    host_.session.log.undelivered(request.requester.policy->name,
                                  {Operation::sign, what, {.rule = Rule::key_unavailable, .reason = cause}});
    result.err += "cordon: " + cause + "\n";
    result.out.clear();
  }
  request.reply(done_fields(result));
}

void GitSigner::verify(const Request& request, const GitVerifyRequest& asked) {
  if (sandbox_holds(request, asked.keyring)) return request.reply({"inside"});
  const std::lock_guard lock(mutex_);
  make_directories(directory_);
  const std::string file = directory_ + "/signature";
  replace_file(file, asked.signature);
  Strings arguments{"--status-fd=1", "--verify", file, "-"};
  if (asked.format == "openpgp") arguments.insert(arguments.begin(), "--keyid-format=long");
  // gpg would look up a name of the sandbox's choice on the network, and keep the key.
  if (asked.format == "openpgp" && base_name(program(asked.format)).starts_with("gpg"))
    arguments.insert(arguments.begin(), "--no-auto-key-retrieve");
  request.reply(done_fields(run(asked.format, arguments, asked.payload, request.channel.get())));
}

}  // namespace cordon
