#pragma once

#include <map>
#include <optional>
#include <string>

#include "policy/profile/document.h"

namespace cordon {

// `audit.otlp`, from config.json or the managed policy. Paths are absolute.
struct OtlpSettings {
  std::optional<std::string> endpoint;
  std::optional<std::map<std::string, std::string>> headers;
  std::optional<std::string> headers_file;
  std::optional<std::string> ca_file;
  bool managed = false;  // then no variable overrides what is set

  bool operator==(const OtlpSettings&) const = default;
};

// From a checked object. Throws Error.
OtlpSettings read_otlp_settings(const Node& node, const std::string& home);

// A path that starts with / or ~/. Throws Error.
std::string absolute_setting(const Node& node, const std::string& home);

}  // namespace cordon
