// The input is what a sandbox's git would push, have signed, or have a server run.
#include <algorithm>
#include <cstdlib>

#include "policy/rules/git_objects.h"
#include "policy/rules/git_remote.h"

using namespace cordon;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const PushRequest push = parse_push_request(input);
  const auto is_allowed = [](const std::string& ref) { return ref.starts_with("refs/heads/agent/"); };
  if (!vet_push(push, {"agent/*"}) && (!push.deleted.empty() || !std::ranges::all_of(push.updated, is_allowed)))
    std::abort();
  if (parse_unsigned_object(input) && !input.starts_with("tree ") && !input.starts_with("object ")) std::abort();
  if (const auto command = SshCommand::parse(input); command && !command->line().starts_with("git-")) std::abort();
  if (const auto address = SshAddress::parse(input); address && address->destination.starts_with('-')) std::abort();
  return 0;
}
