#include "cli/flags/network_flags.h"

#include <algorithm>
#include <cerrno>
#include <span>

#include "base/error.h"
#include "base/file.h"
#include "cli/flags/nono_spellings.h"
#include "policy/build/credential_routes.h"
#include "policy/build/network_rules.h"

namespace cordon {
namespace {

constexpr std::size_t kLongestCommandLine = std::size_t{8} << 20;

void refuse_together(bool both, const std::string& first, const std::string& second) {
  if (both) throw Error("conflicting-flags", first + " contradicts " + second, "drop one of them");
}

void check_consistent(const NetworkFlags& flags) {
  refuse_together(flags.block_net && flags.allow_net, flags.block_name, "--allow-net");
  refuse_together(flags.block_net && !flags.credentials.empty(), flags.block_name, "--credential");
  refuse_together(flags.block_net && !flags.allow_endpoints.empty(), flags.block_name, "--allow-endpoint");
  refuse_together(flags.block_net && flags.upstream_proxy, flags.block_name, "--upstream-proxy");
  refuse_together(flags.block_net && !flags.connect_ports.empty(), flags.block_name, "--allow-connect-port");
  if (!flags.block_net && !flags.allow_net) return;
  const std::string whole = flags.block_net ? flags.block_name : "--allow-net";
  refuse_together(!flags.allow_domains.empty(), whole, "--allow-domain");
  refuse_together(!flags.network_profiles.empty(), whole, "--network-profile");
  refuse_together(!flags.connect_ports.empty(), whole, "--allow-connect-port");
}

void append(const Strings& values, const std::string& flag, SourcedList& list) {
  for (const std::string& value : split_lists(values)) list.push_back({value, Origin::flag(flag)});
}

void append_ports(const Strings& values, const std::string& flag, std::vector<PortRange>& ranges) {
  for (const std::string& value : split_lists(values)) {
    const std::size_t dash = value.find('-');
    const auto first = parse_port(value.substr(0, dash));
    const auto last = dash == std::string::npos ? first : parse_port(value.substr(dash + 1));
    if (!first || !last || *last < *first) {
      throw Error("bad-port", flag + " " + shell_word(value) + " is not a port",
                  "give a number from 1 to 65535, or a range like 3000-3010");
    }
    ranges.push_back({*first, *last, Origin::flag(flag)});
  }
}

void apply_reach(const NetworkFlags& flags, NetworkSettings& network) {
  const bool names_hosts =
      !flags.allow_domains.empty() || !flags.network_profiles.empty() || !flags.credentials.empty();
  const bool lifts_block = names_hosts && network.block == true;
  if (flags.allow_net || lifts_block) {
    network.allow_domains.clear();
    network.network_profiles.clear();
  }
  if (lifts_block) {
    // Only what the flags name opens, not what the profile's block was holding shut.
    network.block.reset();
    network.credentials.clear();
    network.optional_credentials.clear();
    network.allow_endpoints.clear();
  }
  if (flags.block_net) network.connect_ports.clear();
  // Naming ports means only those, as naming hosts does.
  if (!flags.connect_ports.empty() && network.block == false) network.block.reset();
  if (flags.allow_net || flags.block_net) {
    network.block = flags.block_net;
    network.block_origin = Origin::flag(flags.block_net ? flags.block_name : "--allow-net");
  }
}

// Each entry is a keyring name, env://VAR, or REFERENCE=VAR.
Strings credential_pairs(const Strings& lists) {
  Strings pairs;
  for (const std::string& entry : split(join(lists, ","), ',')) {
    const std::string_view text = trim(entry);
    const std::size_t equals = text.rfind('=');
    pairs.emplace_back(text.substr(0, equals));
    if (equals != std::string_view::npos) {
      pairs.emplace_back(text.substr(equals + 1));
    } else {
      pairs.push_back(text.starts_with("env://") ? std::string(text.substr(text.find("//") + 2)) : to_upper(text));
    }
  }
  return pairs;
}

void apply_env_credentials(const Strings& pairs, EnvironmentRules& environment) {
  for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) {
    const std::string& name = pairs[i + 1];
    if (name.empty() ||
        to_upper(name).find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") != std::string::npos) {
      throw Error("usage", shell_word(name) + " cannot name a secret's variable",
                  "give the reference first, like --env-credential-map op://vault/item/field API_KEY");
    }
    environment.secrets[name] = pairs[i];
  }
}

// Any process may read /proc/PID/cmdline, so a proxy's login is overwritten in the memory that the kernel shows there.
void blank_login_in_arguments(std::string_view proxy) {
  const std::size_t at = proxy.rfind('@');
  if (at == std::string_view::npos) return;
  const auto shown = try_read_file("/proc/self/cmdline", kLongestCommandLine);
  if (!shown) return;
  const std::span<char> arguments(program_invocation_name, shown->size());
  for (std::size_t found = shown->find(proxy); found != std::string::npos; found = shown->find(proxy, found + 1)) {
    std::ranges::fill(arguments.subspan(found, at), '*');
  }
}

}  // namespace

void add_proxy_flags(Command& command, NetworkFlags& flags) {
  command.flag("--allow-net", flags.allow_net, "Open the network to every host");
  command.repeated("--allow-domain", "HOST", flags.allow_domains, "Allow a host, *.domain, HOST:PORT or URL glob");
  command.repeated("--deny-domain", "HOST", flags.deny_domains, "Refuse a host or URL glob, whatever allows it");
  command.repeated("--network-profile", "NAME", flags.network_profiles,
                   "Allow a set of hosts: " + join(network_profile_names(), ", "));
  command.repeated("--credential", "SERVICE", flags.credentials,
                   "Add a key that the command never sees: " + join(credential_service_names(), ", "));
  command.repeated("--allow-endpoint", "SERVICE:METHOD:GLOB", flags.allow_endpoints,
                   "Limit a credential to these requests");
  command.flag("--allow-other-logins", flags.allow_other_logins, "Let a model's host be sent logins other than yours");
  command.option("--upstream-proxy", "URL", flags.upstream_proxy, "Go through this proxy (default: $https_proxy)");
  command.repeated("--upstream-bypass", "HOST", flags.upstream_bypass, "Reach this host without the upstream proxy");
  command.option("--proxy-port", "PORT", flags.proxy_port, "Run cordon's proxy on this port");
  command.repeated("--open-port", "PORT", flags.open_ports, "Allow a port, or FIRST-LAST, on the host's loopback");
}

void add_network_flags(Command& command, NetworkFlags& flags) {
  command.flag("--block-net", flags.block_net, "Turn the network off, whatever the profile allows");
  add_proxy_flags(command, flags);
  command.flag("--shield-login", flags.shield_login, "Keep the tokens of the agent's subscription out of the sandbox");
  command.repeated("--listen-port", "PORT", flags.listen_ports, "Accept connections from other machines on this port");
  command.repeated("--allow-connect-port", "PORT", flags.connect_ports,
                   "Connect directly to this TCP port of any other machine");
  command.repeated("--env-credential", "NAME", flags.keyring_credentials,
                   "Put a keyring entry into the variable NAME, in capitals");
  command.repeated("--env-credential-map", "REF VAR", flags.env_credentials, "Put a real secret into a variable", 2);
}

void apply_network_flags(const NetworkFlags& flags, Settings& settings) {
  check_consistent(flags);
  NetworkSettings& network = settings.network;
  apply_reach(flags, network);
  network.shield_login |= flags.shield_login;
  network.allow_other_logins |= flags.allow_other_logins;
  append(flags.allow_domains, "--allow-domain", network.allow_domains);
  append(flags.deny_domains, "--deny-domain", network.deny_domains);
  append(flags.network_profiles, "--network-profile", network.network_profiles);
  append(flags.credentials, "--credential", network.credentials);
  for (const std::string& rule : flags.allow_endpoints)
    network.allow_endpoints.push_back({rule, Origin::flag("--allow-endpoint")});
  append_ports(flags.open_ports, "--open-port", network.open_ports);
  append_ports(flags.listen_ports, "--listen-port", network.listen_ports);
  append_ports(flags.connect_ports, "--allow-connect-port", network.connect_ports);
  std::ranges::copy(split_lists(flags.upstream_bypass), std::back_inserter(network.upstream.bypass));
  if (flags.upstream_proxy) {
    network.upstream.proxy = flags.upstream_proxy;
    blank_login_in_arguments(*flags.upstream_proxy);
  }
  if (flags.proxy_port) {
    const auto port = *flags.proxy_port == "0" ? std::optional<std::uint16_t>(0) : parse_port(*flags.proxy_port);
    if (!port) {
      throw Error("bad-port", "--proxy-port " + shell_word(*flags.proxy_port) + " is not a port",
                  "give a number from 1 to 65535");
    }
    network.proxy_port = *port;
  }
  apply_env_credentials(credential_pairs(flags.keyring_credentials), settings.environment);
  apply_env_credentials(flags.env_credentials, settings.environment);
}

}  // namespace cordon
