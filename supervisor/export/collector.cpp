#include "supervisor/export/collector.h"

#include <algorithm>
#include <array>
#include <ctime>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/build/managed.h"
#include "policy/profile/store.h"

namespace cordon {
namespace {

using Pairs = std::map<std::string, std::string>;

constexpr std::size_t kLargestHeaders = 65536;
constexpr std::size_t kLongestCause = 300;
constexpr std::array kRetryableStatuses{429, 502, 503, 504};

[[noreturn]] void refuse(const std::string& cause, const std::string& remedy) {
  throw Error("bad-collector", cause, remedy);
}

// The variable for logs wins over the one for every signal.
std::string setting(const HostEnv& host, const std::string& name) {
  const std::string for_logs(trim(host.get("OTEL_EXPORTER_OTLP_LOGS_" + name)));
  return for_logs.empty() ? std::string(trim(host.get("OTEL_EXPORTER_OTLP_" + name))) : for_logs;
}

// A variable that chooses gRPC speaks of its own endpoint, not of the one in a file.
bool names_grpc_endpoint(const HostEnv& host) {
  return !setting(host, "ENDPOINT").empty() && setting(host, "PROTOCOL") == "grpc";
}

// An error never repeats the text, which may hold a token. Only a variable's list is percent-encoded.
Pairs parse_pairs(std::string_view text, char separator, const std::string& source) {
  Pairs pairs;
  for (const std::string& entry : split(text, separator)) {
    if (trim(entry).empty() || trim(entry).starts_with('#')) continue;
    const std::size_t equals = entry.find('=');
    if (equals == std::string::npos)
      refuse(source + " has an entry that is not NAME=VALUE", "write it like Authorization=Bearer TOKEN");
    const std::string value(trim(std::string_view(entry).substr(equals + 1)));
    pairs[std::string(trim(std::string_view(entry).substr(0, equals)))] =
        separator == ',' ? percent_decode(value).value_or(value) : value;
  }
  return pairs;
}

Pairs headers_of(const OtlpSettings& settings, const HostEnv& host) {
  Pairs headers;
  const auto add = [&](const Pairs& more) {
    for (const auto& [name, value] : more) headers[to_lower(name)] = value;
  };
  add(settings.headers.value_or(Pairs{}));
  if (settings.headers_file)
    add(parse_pairs(decode_text(read_file(*settings.headers_file, kLargestHeaders)), '\n', *settings.headers_file));
  if (!settings.managed || (!settings.headers && !settings.headers_file))
    add(parse_pairs(setting(host, "HEADERS"), ',', "OTEL_EXPORTER_OTLP_HEADERS"));
  for (const auto& [name, value] : headers) {
    if (name.empty() || name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos ||
        printable(value) != value)
      refuse("a header for the collector has a character that HTTP forbids", "check the headers' names and values");
  }
  return headers;
}

Url url_of(const OtlpSettings& settings, const HostEnv& host, bool fixed) {
  const std::string whole(fixed ? "" : trim(host.get("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT")));
  const std::string base(fixed ? "" : trim(host.get("OTEL_EXPORTER_OTLP_ENDPOINT")));
  if (!fixed && names_grpc_endpoint(host))
    refuse("OTEL_EXPORTER_OTLP_PROTOCOL asks for grpc, and cordon sends OTLP over HTTP",
           "set OTEL_EXPORTER_OTLP_LOGS_PROTOCOL=http/json, and OTEL_EXPORTER_OTLP_LOGS_ENDPOINT to the collector's "
           "port 4318");
  auto url = Url::parse(!whole.empty()  ? whole
                        : !base.empty() ? base
                                        : settings.endpoint.value_or("http://localhost:4318"));
  if (!url) refuse("the collector's endpoint is not an http or https URL", "check OTEL_EXPORTER_OTLP_ENDPOINT");
  const std::string path(url->path());
  if (whole.empty() && !path.ends_with("/v1/logs"))
    url->target.insert(path.size(), path.ends_with('/') ? "v1/logs" : "/v1/logs");
  return *url;
}

ClientIdentity identity_of(const OtlpSettings& settings, const HostEnv& host) {
  const std::string certificate = setting(host, "CLIENT_CERTIFICATE");
  const std::string key = setting(host, "CLIENT_KEY");
  if ((settings.managed && settings.client_cert_file) || (certificate.empty() && key.empty()))
    return {settings.client_cert_file.value_or(""), settings.client_key_file.value_or("")};
  if (certificate.empty() || key.empty())
    refuse("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY go together",
           "set both, or neither");
  return {join_path(host.cwd, certificate), join_path(host.cwd, key)};
}

std::optional<std::chrono::seconds> parse_retry_after(const std::string& text,
                                                      std::chrono::system_clock::time_point now) {
  constexpr std::int64_t kLongestWait = 86400;
  if (const auto seconds = parse_unsigned(trim(text)))
    return std::chrono::seconds(std::min<std::uint64_t>(*seconds, kLongestWait));
  std::tm date{};
  if (::strptime(text.c_str(), "%a, %d %b %Y %H:%M:%S GMT", &date) == nullptr) return std::nullopt;
  return std::chrono::seconds(
      std::clamp<std::int64_t>(::timegm(&date) - std::chrono::system_clock::to_time_t(now), 0, kLongestWait));
}

}  // namespace

OtlpResource resource_of(const HostEnv& host) {
  OtlpResource resource = parse_pairs(host.get("OTEL_RESOURCE_ATTRIBUTES"), ',', "OTEL_RESOURCE_ATTRIBUTES");
  if (const std::string name = host.get("OTEL_SERVICE_NAME"); !name.empty()) resource["service.name"] = name;
  resource.merge(default_resource());
  resource.emplace("user.name", account_of(host, host.cwd).user);
  return resource;
}

Collector resolve_collector(const OtlpSettings& settings, HostEnv host) {
  // They are then another program's, such as the agent's own telemetry.
  if (settings.endpoint && names_grpc_endpoint(host))
    std::erase_if(host.variables,
                  [](const auto& variable) { return variable.first.starts_with("OTEL_EXPORTER_OTLP_"); });
  const bool fixed = settings.managed && settings.endpoint;
  Collector collector{url_of(settings, host, fixed), headers_of(settings, host), settings.ca_file.value_or("")};
  if (const std::string file = setting(host, "CERTIFICATE");
      !file.empty() && !fixed && !(settings.managed && settings.ca_file))
    collector.ca_file = join_path(host.cwd, file);
  collector.identity = identity_of(settings, host);
  constexpr std::uint64_t kLongestTimeout = 600'000;
  if (const auto timeout = parse_unsigned(setting(host, "TIMEOUT")); timeout && !fixed)
    collector.timeout =
        std::chrono::milliseconds(*timeout == 0 ? kLongestTimeout : std::min(*timeout, kLongestTimeout));
  try {
    collector.resource = resource_of(host);
  } catch (const Error&) {
    if (!settings.managed) throw;
    // A user's mistyped label must not hold back the records that the administrator asks for.
    host.variables.erase("OTEL_RESOURCE_ATTRIBUTES");
    collector.resource = resource_of(host);
  }
  return collector;
}

std::optional<Collector> find_collector(const HostEnv& host) {
  if (const auto ceiling = load_ceiling(host, host.cwd); ceiling && ceiling->otlp)
    return resolve_collector(*ceiling->otlp, host);
  const Node config = load_config(host);
  if (!config["audit"]["otlp"]) return std::nullopt;
  return resolve_collector(read_otlp_settings(config["audit"]["otlp"], host.home), host);
}

Delivery read_delivery(const HttpReply& reply, std::chrono::system_clock::time_point now) {
  using enum Delivery::Outcome;
  if (!reply.failure.empty()) return {retry, reply.failure};
  const auto body = parse_object(reply.body);
  if (reply.status / 100 == 2) {
    const auto& partial = member(body, "partialSuccess");
    // Protobuf's JSON may spell a 64-bit number as a string.
    const auto refused = parse_unsigned(text_member(partial, "rejectedLogRecords"))
                             .value_or(static_cast<std::uint64_t>(number_member(partial, "rejectedLogRecords")));
    if (refused == 0) return {};
    return {accepted, fmt::format("it dropped {}: {}", counted(refused, "record"),
                                  text_member(partial, "errorMessage").substr(0, kLongestCause))};
  }
  const std::string message = text_member(body, "message").substr(0, kLongestCause);
  const std::string cause =
      fmt::format("it answered with status {}{}{}", reply.status, message.empty() ? "" : ": ", message);
  if (std::ranges::count(kRetryableStatuses, reply.status) == 0) return {rejected, cause};
  return {retry, cause, parse_retry_after(reply.retry_after, now)};
}

}  // namespace cordon
