#pragma once

#include <cstdint>
#include <string>

// Each rule's name in JSON and the record is its enumerator with dashes, and never changes.
// clang-format off
#define CORDON_RULES(X) \
  /* files */ \
  X(granted) X(not_granted) X(hidden) X(protected_) X(read_only_mode) X(waived) X(unconfined) X(symlink_loop) \
  X(device) X(file_grant) X(granted_root) X(shared_directory) X(rewrite_dropped) X(rollback_failed) \
  X(not_in_exec_paths) X(mounted) X(not_mounted) X(read_only_mount) X(masked) \
  /* sockets */ \
  X(host_socket) X(host_loopback) X(open_port) X(open_network) X(metadata_address) X(dns) X(other_proxy) \
  X(direct_connection) X(not_published) X(connected_udp) X(udp) X(socket_kind) \
  /* hosts and requests */ \
  X(network_off) X(network_open) X(host_allowed) X(host_denied) X(host_not_allowed) X(bad_host) X(forbidden_address) \
  X(credential_route) X(path_allowed) X(path_not_allowed) X(ambiguous_path) X(endpoint_allowed) X(endpoint_denied) \
  X(endpoint_not_allowed) X(endpoint_needs_approval) X(approved) \
  /* what the proxy cannot accept or deliver */ \
  X(ambiguous_framing) X(bad_response) X(bad_tls_hello) X(compressed_response) X(connect_failed) X(connect_needed) \
  X(connect_timeout) X(head_too_large) X(head_too_slow) X(host_mismatch) X(http_version) X(http2_unsupported) \
  X(interception_failed) X(malformed_request) X(method_override) X(method_refused) X(no_phantom_key) X(no_response)  \
  X(no_token) X(proxy_failed) \
  X(resolve_failed) X(server_name_mismatch) X(tls_unexpected) X(too_many_connections) X(unknown_route) \
  X(upstream_proxy_refused) X(upstream_tls_failed) \
  X(other_login) X(rate_limited) X(key_unavailable) X(token_in_reply) X(body_too_large) X(cannot_sign) \
  /* processes */ \
  X(outside_process) X(outside_ipc) X(nested_sandbox) \
  /* tools */ \
  X(not_brokered) X(command_blocked) X(caller_not_allowed) X(direct_exec) X(chain_too_deep) X(too_many_tools) \
  X(invocation_allow) X(invocation_approve) X(invocation_deny) X(default_allow) X(default_approve) X(default_deny) \
  /* git */ \
  X(git_directory) X(held) X(git_sign) X(git_remote) X(git_push) \
  /* URLs */ \
  X(origin_allowed) X(origin_not_allowed) X(bad_url) X(too_many_urls) X(no_browser)
// clang-format on

namespace cordon {

// What decided a verdict.
enum class Rule : std::uint8_t {
#define CORDON_ENUMERATOR(name) name,
  CORDON_RULES(CORDON_ENUMERATOR)
#undef CORDON_ENUMERATOR
};

std::string rule_name(Rule rule);

}  // namespace cordon
