#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/text.h"
#include "policy/profile/document.h"

namespace cordon {

// `audit.otlp`, from config.json or the managed policy. Paths are absolute.
struct OtlpSettings {
  std::optional<std::string> endpoint;
  std::optional<std::map<std::string, std::string>> headers;
  std::optional<std::string> headers_file;
  std::optional<std::string> ca_file;
  std::optional<std::string> client_cert_file;
  std::optional<std::string> client_key_file;
  bool managed = false;  // then no variable overrides what is set

  bool operator==(const OtlpSettings&) const = default;
};

// From a checked object. Throws Error.
OtlpSettings read_otlp_settings(const Node& node, const std::string& home);

// Whoever reads one of these can fill the collector with events. `own_file` is the one that the settings are from.
Strings secret_files(const OtlpSettings& settings, const std::string& own_file);

// A path that starts with / or ~/. Throws Error.
std::string absolute_setting(const Node& node, const std::string& home);

}  // namespace cordon
