#include "policy/rules/sockets.h"

namespace cordon {
namespace {

// Squid's and SOCKS's.
bool is_proxy_port(std::uint16_t port) {
  return port == 3128 || port == 1080;
}

}  // namespace

Verdict direct_verdict(const NetworkPolicy& network, const IpEndpoint& destination, bool stream) {
  if (is_forbidden_address(destination.address)) {
    return {.rule = Rule::metadata_address, .reason = "link-local and cloud metadata addresses are never reachable"};
  }
  if (network.mode == NetworkMode::open)
    return {.allowed = true, .rule = Rule::open_network, .reason = "the network is open"};
  if (!network.denied.empty()) {
    Verdict by_address = host_verdict(network, destination.address.text(), destination.port);
    if (by_address.rule == Rule::host_denied) return by_address;
  }
  const bool local = destination.address.is_loopback() || destination.address.is_unspecified();
  const PortRange* range = find_port(local ? network.open_ports : network.connect_ports, destination.port);
  if (range != nullptr && (local || stream)) {
    return {.allowed = true, .rule = Rule::open_port, .reason = "an open port", .origin = range->origin};
  }
  if (destination.port == kDnsPort) {
    return {.rule = Rule::dns,
            .reason = "a name lookup; the command's own error names the host",
            .fix = {Fix::allow_domain, "HOST"}};
  }
  if (local) {
    return {.rule = Rule::host_loopback,
            .reason = "a service of the host",
            .fix = {Fix::open_port, std::to_string(destination.port)}};
  }
  if (stream && is_proxy_port(destination.port)) {
    // Allowing its address would open every host behind it.
    return {.rule = Rule::other_proxy,
            .reason = "it looks like another proxy: unset the program's own, and give it to --upstream-proxy"};
  }
  return {.rule = network.mode == NetworkMode::off ? Rule::network_off : Rule::direct_connection,
          .reason = network.mode == NetworkMode::off ? "the network is off" : "not through the proxy",
          .fix = stream ? Fix{Fix::allow_domain, destination.text()} : Fix{Fix::allow_net}};
}

Exposure listen_exposure(const NetworkPolicy& network, const IpEndpoint& local) {
  if (network.mode == NetworkMode::open || local.address.is_loopback()) return Exposure::as_asked;
  if (local.port != 0 && find_port(network.listen_ports, local.port) != nullptr) return Exposure::as_asked;
  return local.address.is_unspecified() ? Exposure::loopback_only : Exposure::refused;
}

bool BoundSocket::receives(const IpEndpoint& destination) const {
  if (local.port != destination.port) return false;
  if (!local.address.is_unspecified()) return local.address == destination.address;
  return local.address.is_v4() == destination.address.is_v4() || dual_stack;
}

}  // namespace cordon
