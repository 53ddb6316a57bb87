#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "audit/export/otlp.h"
#include "base/host_env.h"
#include "policy/profile/otlp_settings.h"
#include "proxy/http_client.h"

// Where records go, and what a collector's answer means. All by the OTLP specification.
namespace cordon {

struct Collector {
  Url url;
  std::map<std::string, std::string> headers;
  std::string ca_file;
  ClientIdentity identity;
  std::chrono::milliseconds timeout{10'000};
  OtlpResource resource;
};

// The OTEL_* variables override config.json, and fill in what a managed policy leaves open. Throws Error.
Collector resolve_collector(const OtlpSettings& settings, HostEnv host);

// The managed policy's, else config.json's. Empty if neither has `audit.otlp`. Throws Error.
std::optional<Collector> find_collector(const HostEnv& host);

// With OTEL_RESOURCE_ATTRIBUTES and OTEL_SERVICE_NAME, which add to the facts about this host. Throws Error.
OtlpResource resource_of(const HostEnv& host);

struct Delivery {
  enum class Outcome : std::uint8_t { accepted, retry, rejected };

  Outcome outcome = Outcome::accepted;
  std::string cause;  // with `accepted`, the collector kept only a part
  std::optional<std::chrono::seconds> retry_after;
};

Delivery read_delivery(const HttpReply& reply, std::chrono::system_clock::time_point now);

}  // namespace cordon
