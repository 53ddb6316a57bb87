#include "audit/export/otlp.h"

#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/attestation.h"
#include "audit/chain.h"
#include "audit/encoding.h"
#include "base/error.h"
#include "base/file.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

// Well below the 4 MiB and more that collectors accept, although the attributes repeat each line.
constexpr std::size_t kMostRecords = 512;
constexpr std::size_t kMostLineBytes = std::size_t{512} << 10;

struct Convention {
  std::string_view field;
  std::string_view attribute;
};

// Any other field is named cordon.FIELD.
constexpr std::array<Convention, 12> kConventions{{
    {"argv", "process.command_args"},
    {"executable", "process.executable.path"},
    {"cwd", "process.working_directory"},
    {"uid", "process.user.id"},
    {"pid", "process.pid"},
    {"exit_status", "process.exit.code"},
    {"path", "file.path"},
    {"host", "server.address"},
    {"port", "server.port"},
    {"method", "http.request.method"},
    {"url", "url.full"},
    {"status", "http.response.status_code"},
}};
constexpr std::array<std::string_view, 5> kOnlyInBody{"time", "type", "salt", "prev", "session_id"};

Json one_member(const char* key, Json value) {
  Json object = Json::object();
  object[key] = std::move(value);
  return object;
}

// Null for a document, which only the body carries.
Json any_value(const Json& value) {
  if (value.is_boolean()) return one_member("boolValue", value);
  if (value.is_number_integer()) return one_member("intValue", value.dump());
  if (const auto bytes = bytes_from_json(value))
    return one_member("stringValue", is_utf8(*bytes) ? *bytes : printable(*bytes));
  if (!value.is_array()) return nullptr;
  Json values = Json::array();
  for (const Json& item : value) {
    if (Json each = any_value(item); !each.is_null()) values.push_back(std::move(each));
  }
  return one_member("arrayValue", one_member("values", std::move(values)));
}

void add_attribute(Json& owner, std::string_view key, const Json& value) {
  Json attribute = one_member("key", key);
  if (!(attribute["value"] = any_value(value)).is_null()) owner["attributes"].push_back(std::move(attribute));
}

std::string unix_nanoseconds(const std::string& time) {
  std::tm parts{};
  const char* rest = ::strptime(time.c_str(), "%Y-%m-%dT%H:%M:%S.", &parts);
  if (rest == nullptr) return "0";
  return fmt::format("{}{:03}000000", ::timegm(&parts),
                     parse_unsigned(std::string_view(rest).substr(0, 3)).value_or(0));
}

Json log_record(const std::string& id, const std::string& part, const std::string& name, const std::string& time,
                std::string_view body, bool warns = false) {
  constexpr int kInfo = 9;
  constexpr int kWarn = 13;
  Json record = one_member("timeUnixNano", unix_nanoseconds(time));
  record["observedTimeUnixNano"] = unix_nanoseconds(format_time());
  record["severityNumber"] = warns ? kWarn : kInfo;
  record["severityText"] = warns ? "WARN" : "INFO";
  record["eventName"] = "cordon." + name;
  record["body"] = one_member("stringValue", body);
  // Receivers from before OTLP 1.5 drop eventName.
  add_attribute(record, "event.name", "cordon." + name);
  add_attribute(record, otlp::kRunId, id);
  add_attribute(record, otlp::kPart, part);
  return record;
}

std::string attribute_name(const std::string& type, const std::string& field, const Json& value) {
  if (field == "target" && type == "denial" && bytes_from_json(value).value_or("").starts_with('/')) return "file.path";
  const auto* known = std::ranges::find(kConventions, field, &Convention::field);
  const bool is_http = field == "status" || field == "method";
  return known == kConventions.end() || (is_http && type != "network") ? "cordon." + field
                                                                       : std::string(known->attribute);
}

Json event_record(const std::string& id, std::string_view line) {
  const Json event = parse_object(line);
  const std::string type = text_member(event, "type");
  const bool refused = type == "denial" || member(event, "allowed") == false;
  Json record = log_record(id, "event", type, text_member(event, "time"), line, refused);
  add_attribute(record, "log.record.uid", fmt::format("{}:{}", id, number_member(event, "seq")));
  for (const auto& field : event.items()) {
    if (std::ranges::count(kOnlyInBody, field.key()) == 0)
      add_attribute(record, attribute_name(type, field.key(), field.value()), field.value());
  }
  return record;
}

Json signature_record(const AuditStore& store, const std::string& id, const std::string& part,
                      const std::string& envelope) {
  Json record = log_record(id, part, part, format_time(), trim(envelope));
  add_attribute(record, "log.record.uid", fmt::format("{}:{}", id, sha256_hex(envelope)));
  const KeyRing keys(store.keys());
  if (const PublicKey* key = keys.find(unverified_signer(envelope)))
    add_attribute(record, otlp::kPublicKey, key->pem());
  return record;
}

void add_ending(const AuditStore& store, const std::string& id, const std::string& attestation, std::string_view torn,
                Json& records) {
  records.push_back(signature_record(store, id, "attestation", attestation));
  if (!torn.empty()) add_attribute(records.back(), otlp::kTornLine, to_hex(torn));
  const std::string note =
      text_member(parse_object(try_read_file(store.ledger_head(), kLargestAttestation).value_or("")), "checkpoint");
  if (!note.empty()) records.push_back(log_record(id, "ledger_checkpoint", "ledger_checkpoint", format_time(), note));
}

std::string request_of(Json records, const OtlpResource& resource) {
  Json scope = one_member("scope", {{"name", "cordon"}, {"version", CORDON_VERSION}});
  scope["logRecords"] = std::move(records);
  Json logs = one_member("resource", Json::object());
  for (const auto& [key, value] : resource) add_attribute(logs["resource"], key, value);
  logs["scopeLogs"].push_back(std::move(scope));
  Json request = Json::object();
  request["resourceLogs"].push_back(std::move(logs));
  return request.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

OtlpResource default_resource() {
  utsname system{};
  ::uname(&system);
  return {{"service.name", "cordon"},
          {"service.version", CORDON_VERSION},
          {"host.name", system.nodename},
          {"os.type", "linux"}};
}

std::optional<OtlpBatch> next_batch(const AuditStore& store, const std::string& id, const ExportCursor& cursor,
                                    const OtlpResource& resource) {
  // The signatures are read before the events, so that each goes after all that it covers.
  const auto attestation =
      store.is_running(id) ? std::nullopt : try_read_file(store.attestation(id), kLargestAttestation);
  const auto checkpoint = try_read_file(store.checkpoint(id), kLargestAttestation);
  const Fd events = open_path(store.events(id), O_RDONLY | O_NONBLOCK);
  if (!events) throw_errno("file-unreadable", "read " + store.events(id));
  OtlpBatch batch{.next = cursor};
  Json records = Json::array();
  LineReader reader(events.get(), cursor.offset);
  bool caught_up = false;
  while (!caught_up && records.size() < kMostRecords && reader.offset() - cursor.offset < kMostLineBytes) {
    const auto line = reader.next();
    caught_up = !line;
    if (line) records.push_back(event_record(id, *line));
  }
  batch.next.offset = reader.offset();
  if (caught_up && checkpoint &&
      std::exchange(batch.next.checkpoint_sha256, sha256_hex(*checkpoint)) != sha256_hex(*checkpoint))
    records.push_back(signature_record(store, id, "checkpoint", *checkpoint));
  batch.last = caught_up && attestation;
  if (batch.last) add_ending(store, id, *attestation, reader.rest(), records);
  if (records.empty()) return std::nullopt;
  batch.records = records.size();
  batch.request = request_of(std::move(records), resource);
  return batch;
}

}  // namespace cordon
