#include "proxy/credentials/sigv4.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <array>
#include <map>
#include <new>
#include <set>

#include "base/sha256.h"
#include "proxy/credentials/secret.h"
#include "proxy/http/refusal.h"

namespace cordon::proxy {
namespace {

constexpr std::string_view kAlgorithm = "AWS4-HMAC-SHA256";
constexpr std::string_view kHashField = "x-amz-content-sha256";

[[noreturn]] void refuse(const std::string& fault) {
  throw Refusal(kBadRequest, Rule::cannot_sign, "it cannot be signed for AWS: " + fault);
}

std::string hmac(std::string_view key, std::string_view text) {
  std::string digest(32, '\0');
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), reinterpret_cast<const unsigned char*>(text.data()),
           text.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr) == nullptr) {
    throw std::bad_alloc();
  }
  return digest;
}

// The value of `NAME=` in an Authorization field.
std::string part_of(std::string_view authorization, std::string_view name) {
  const std::size_t at = authorization.find(name);
  if (at == std::string_view::npos) return "";
  const std::string_view rest = authorization.substr(at + name.size());
  return std::string(rest.substr(0, rest.find_first_of(", ")));
}

std::string encoded_once(std::string_view text) {
  const auto decoded = percent_decode(text);
  if (!decoded) refuse("its target has a stray %");
  return percent_encode(*decoded);
}

// S3 takes the path as it is. Every other service drops empty segments, and encodes it a second time.
std::string canonical_path(std::string_view path, bool is_s3) {
  std::string result;
  while (!path.empty()) {
    const std::string_view segment = path.substr(1, path.find('/', 1) - 1);
    path.remove_prefix(segment.size() + 1);
    if (is_s3 || !segment.empty() || path.empty())
      result += "/" + (is_s3 ? encoded_once(segment) : percent_encode(segment));
  }
  return result;
}

std::string canonical_query(std::string_view query) {
  std::multiset<std::pair<std::string, std::string>> sorted;
  for (const std::string& pair : split(query, '&')) {
    const std::size_t equals = std::min(pair.find('='), pair.size());
    sorted.emplace(encoded_once(pair.substr(0, equals)), encoded_once(pair.substr(std::min(equals + 1, pair.size()))));
  }
  Strings pairs;
  for (const auto& [name, value] : sorted) pairs.push_back(name + "=" + value);
  return join(pairs, "&");
}

std::map<std::string, Strings> signed_fields(const Head& request, const Strings& clients) {
  std::map<std::string, Strings> fields;
  for (const Field& field : request.fields) {
    const std::string name = to_lower(field.name);
    const bool always = name == "host" || name.starts_with("x-amz-");
    if (name != "authorization" && (always || std::ranges::count(clients, name) > 0))
      fields[name].push_back(join(split(field.value, ' '), " "));
  }
  return fields;
}

// The settings decide; then the client's own scope; then a name like SERVICE.REGION.amazonaws.com.
AwsAuth scope_of(const Head& request, AwsAuth settings) {
  const Strings scope = split(part_of(request.get("authorization"), "Credential="), '/');
  const Strings labels = split(request.get("host"), '.');
  const auto last = std::ranges::find(labels, "amazonaws");
  const bool named = last != labels.end() && last - labels.begin() >= 2;
  if (settings.region.empty()) settings.region = scope.size() == 5 ? scope[2] : named ? *(last - 1) : "";
  if (settings.service.empty()) settings.service = scope.size() == 5 ? scope[3] : named ? *(last - 2) : "";
  if (settings.service == "bedrock-runtime") settings.service = "bedrock";
  if (settings.region.empty() || settings.service.empty()) refuse("set region and service in aws_auth");
  return settings;
}

}  // namespace

bool signing_needs_body(const Head& request) {
  return request.count(kHashField) == 0;
}

void sign_again(Head& request, std::string_view body, std::string_view key, const AwsAuth& settings, std::time_t now) {
  if (request.get(kHashField).starts_with("STREAMING-AWS4"))
    refuse("each chunk of its body has a signature of its own");
  const std::string_view id = key.substr(0, key.find(' '));
  const std::string_view rest = trim(key.substr(id.size()));
  const std::string_view secret = rest.substr(0, rest.find(' '));
  const std::string_view token = trim(rest.substr(secret.size()));
  const AwsAuth place = scope_of(request, settings);

  std::tm parts{};
  std::array<char, 20> stamp{};
  const std::string time(stamp.data(),
                         std::strftime(stamp.data(), stamp.size(), "%Y%m%dT%H%M%SZ", ::gmtime_r(&now, &parts)));
  request.set("X-Amz-Date", time);
  request.remove("x-amz-security-token");
  if (!token.empty()) request.set("X-Amz-Security-Token", std::string(token));

  const std::string_view target = request.target;
  const std::string_view path = target.substr(0, target.find('?'));
  Wiped canonical(request.method + "\n" + canonical_path(path, place.service == "s3") + "\n" +
                  canonical_query(target.substr(std::min(path.size() + 1, target.size()))) + "\n");
  Strings names;
  for (const auto& [name, values] :
       signed_fields(request, split(part_of(request.get("authorization"), "SignedHeaders="), ';'))) {
    canonical.text += name + ":" + join(values, ",") + "\n";
    names.push_back(name);
  }
  canonical.text +=
      "\n" + join(names, ";") + "\n" + (signing_needs_body(request) ? sha256_hex(body) : request.get(kHashField));

  const Strings scope{time.substr(0, 8), place.region, place.service, "aws4_request"};
  Wiped signing_key(fill_in("AWS4{}", secret));
  for (const std::string& step : scope) signing_key.text = hmac(signing_key.text, step);
  const std::string to_sign =
      std::string(kAlgorithm) + "\n" + time + "\n" + join(scope, "/") + "\n" + sha256_hex(canonical.text);
  request.set("Authorization", std::string(kAlgorithm).append(" Credential=").append(id) + "/" + join(scope, "/") +
                                   ", SignedHeaders=" + join(names, ";") +
                                   ", Signature=" + to_hex(hmac(signing_key.text, to_sign)));
}

}  // namespace cordon::proxy
