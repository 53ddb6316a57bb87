#include "base/phantom.h"

#include <algorithm>
#include <array>

#include "base/random.h"

namespace cordon {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::string_view kOpening = "cordon-phantom-";
// Claude Code remembers an accepted key by its last 20 characters. With a fixed ending it asks once, not every run.
constexpr std::string_view kEnding = "-not-the-real-secret";
constexpr std::size_t kRandomBytes = 32;
constexpr std::size_t kIdLength = kOpening.size() + 2 * kRandomBytes + kEnding.size();

// Longest first.
constexpr auto kPublicPrefixes =
    std::to_array<std::string_view>({"sk-ant-oat01-", "sk-ant-ort01-", "sk-ant-api03-", "github_pat_", "sk-proj-",
                                     "sk-ant-", "sk-sp-", "glpat-", "ghp_", "gho_", "ghu_", "ghs_", "sk-"});
constexpr std::string_view kBase64Url = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

// The length of the header and claims of a JWT, each with its dot, if `text` ends with them.
std::size_t claims_at_end(std::string_view text) {
  std::string_view rest = text;
  for (int part = 0; part < 2; ++part) {
    if (!rest.ends_with('.')) return 0;
    rest.remove_suffix(1);
    const std::size_t start = rest.find_last_not_of(kBase64Url) + 1;
    if (!rest.substr(start).starts_with("eyJ")) return 0;
    rest = rest.substr(0, start);
  }
  return text.size() - rest.size();
}

std::string_view public_part(std::string_view real) {
  const std::string_view signed_part = real.substr(0, real.rfind('.') + 1);
  // With no signature, the claims would be the whole secret.
  if (!signed_part.empty() && signed_part.size() < real.size() && claims_at_end(signed_part) == signed_part.size())
    return signed_part;
  const auto found = std::ranges::find_if(kPublicPrefixes, [&](auto prefix) { return real.starts_with(prefix); });
  return found == kPublicPrefixes.end() ? "" : *found;
}

}  // namespace

std::string new_phantom_key(std::string_view real) {
  return std::string(public_part(real)).append(kOpening).append(random_hex(kRandomBytes)).append(kEnding);
}

std::string phantom_like(std::string_view phantom, std::string_view real) {
  return std::string(public_part(real)).append(phantom_id(phantom));
}

std::optional<FoundPhantom> find_phantom(std::string_view text) {
  const std::size_t at = text.find(kOpening);
  if (at == kNone) return std::nullopt;
  const std::string_view before = text.substr(0, at);
  const auto prefix = std::ranges::find_if(kPublicPrefixes, [&](auto each) { return before.ends_with(each); });
  const std::size_t lead = prefix != kPublicPrefixes.end() ? prefix->size() : claims_at_end(before);
  const std::string_view id = text.substr(at, kIdLength);
  return FoundPhantom{at - lead, lead + id.size(), id};
}

std::string_view phantom_id(std::string_view text) {
  const auto found = find_phantom(text);
  return found ? found->id : "";
}

std::string without_phantom_keys(std::string_view text) {
  std::string result;
  while (const auto found = find_phantom(text)) {
    result.append(text.substr(0, found->start)).append("PHANTOM");
    text.remove_prefix(found->start + found->length);
  }
  return result.append(text);
}

}  // namespace cordon
