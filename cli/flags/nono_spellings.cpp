#include "cli/flags/nono_spellings.h"

#include <algorithm>
#include <array>
#include <iterator>

#include <fmt/format.h>

#include "base/text.h"

namespace cordon {
namespace {

struct Spelling {
  std::string_view nono;
  std::string_view cordon;
};

constexpr auto kRenamed = std::to_array<Spelling>({
    {"--net-block", "--block-net"},
    {"--net-allow", "--allow-net"},
    {"--override-deny", "--bypass-protection"},
    {"--allow-port", "--open-port"},
    {"--allow-bind", "--listen-port"},
    {"--proxy-allow", "--allow-domain"},
    {"--allow-proxy", "--allow-domain"},
    {"--proxy-credential", "--credential"},
    {"--external-proxy", "--upstream-proxy"},
    {"--external-proxy-bypass", "--upstream-bypass"},
    {"--detach", "--detached"},
});

constexpr std::string_view kNoPacks = "cordon downloads no packs, but reads those that nono has installed";
constexpr auto kStandIns = std::to_array<Spelling>({
    {"--rollback-dest",
     "what a rollback needs stays in $XDG_STATE_HOME/cordon, which no sandbox can reach; set that variable"},
    {"--config", "cordon reads no manifest; write a profile, and give --profile"},
    {"--check-only", "`cordon doctor` only checks"},
    {"pull", kNoPacks},
    {"remove", kNoPacks},
    {"update", kNoPacks},
    {"search", kNoPacks},
});

constexpr auto kUnreadVariables = std::to_array<Spelling>({
    {"NONO_PROFILE", "--profile"},
    {"NONO_NETWORK_PROFILE", "--network-profile"},
    {"NONO_ALLOW_DOMAIN", "--allow-domain"},
    {"NONO_DENY_DOMAIN", "--deny-domain"},
    {"NONO_UPSTREAM_PROXY", "--upstream-proxy"},
});

constexpr std::array kWordsForNo{"", "0", "false", "f", "no", "n", "off"};

}  // namespace

std::string own_spelling(std::string_view word) {
  const std::string_view name = word.substr(0, word.find('='));
  const auto* row = std::ranges::find(kRenamed, name, &Spelling::nono);
  return row == kRenamed.end() ? std::string(word) : std::string(row->cordon).append(word.substr(name.size()));
}

std::optional<std::string> stand_in_for(std::string_view word) {
  const auto* row = std::ranges::find(kStandIns, word, &Spelling::nono);
  return row == kStandIns.end() ? std::nullopt : std::optional<std::string>(row->cordon);
}

Strings split_lists(const Strings& values) {
  Strings items;
  for (const std::string& value : values) {
    const Strings parts = contains(value, "/") ? Strings{} : split(value, ',');
    if (parts.empty()) items.push_back(value);
    std::ranges::copy(parts, std::back_inserter(items));
  }
  return items;
}

bool nono_blocks_network(const HostEnv& host) {
  return std::ranges::count(kWordsForNo, to_lower(trim(host.get("NONO_BLOCK_NET")))) == 0;
}

Strings unread_nono_variables(const HostEnv& host) {
  Strings notices;
  for (const auto& [variable, flag] : kUnreadVariables) {
    if (!host.get(variable).empty()) notices.push_back(fmt::format("cordon does not read {}; give {}", variable, flag));
  }
  return notices;
}

}  // namespace cordon
