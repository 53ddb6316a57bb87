#include "policy/profile/otlp_settings.h"

#include "base/path.h"
#include "policy/rules/host.h"

namespace cordon {

std::string absolute_setting(const Node& node, const std::string& home) {
  if (node.text.starts_with("~/")) return lexical_path(home + node.text.substr(1));
  if (node.text.starts_with('/')) return lexical_path(node.text);
  throw node.error(node.key + " is not an absolute path", "start it with / or ~/");
}

OtlpSettings read_otlp_settings(const Node& node, const std::string& home) {
  OtlpSettings settings;
  if (const Node& endpoint = node["endpoint"]) {
    if (!Url::parse(endpoint.text))
      throw endpoint.error("the endpoint is not an http or https URL",
                           "write it like https://collector.example.com:4318");
    settings.endpoint = endpoint.text;
  }
  if (node["headers"]) settings.headers.emplace();
  for (const Node& header : node["headers"].items) settings.headers->emplace(header.key, header.text);
  if (node["headers_file"]) settings.headers_file = absolute_setting(node["headers_file"], home);
  if (node["ca_file"]) settings.ca_file = absolute_setting(node["ca_file"], home);
  if (node["client_cert_file"]) settings.client_cert_file = absolute_setting(node["client_cert_file"], home);
  if (node["client_key_file"]) settings.client_key_file = absolute_setting(node["client_key_file"], home);
  if (settings.client_cert_file.has_value() != settings.client_key_file.has_value())
    throw node.error("client_cert_file and client_key_file go together", "set both, or neither");
  return settings;
}

Strings secret_files(const OtlpSettings& settings, const std::string& own_file) {
  Strings files;
  if (settings.headers && !settings.headers->empty()) files.push_back(own_file);
  if (settings.headers_file) files.push_back(*settings.headers_file);
  if (settings.client_key_file) files.push_back(*settings.client_key_file);
  return files;
}

}  // namespace cordon
