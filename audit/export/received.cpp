#include "audit/export/received.h"

#include <sys/mman.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <sstream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/attestation.h"
#include "audit/encoding.h"
#include "audit/export/otlp.h"
#include "base/error.h"
#include "base/file.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

struct ReceivedRun {
  std::map<std::int64_t, std::string> lines;
  std::set<std::string> checkpoints;
  std::set<std::string> attestations;
  std::string torn;
  std::optional<std::int64_t> conflict;
};

std::string text_attribute(const Json& record, std::string_view key) {
  for (const Json& attribute : member(record, "attributes")) {
    if (text_member(attribute, "key") == key) return text_member(member(attribute, "value"), "stringValue");
  }
  return "";
}

void add_record(const Json& record, std::map<std::string, ReceivedRun>& runs, KeyRing& keys) {
  const std::string id = text_attribute(record, otlp::kRunId);
  const std::string part = text_attribute(record, otlp::kPart);
  if (!is_run_id(id) || part.empty()) return;
  ReceivedRun& run = runs[id];
  const std::string body = text_member(member(record, "body"), "stringValue");
  if (const auto key = PublicKey::from_pem(text_attribute(record, otlp::kPublicKey))) keys.add(*key);
  if (part == "event") {
    const std::int64_t index = number_member(parse_object(body), "seq", -1);
    if (index < 0 || run.lines.emplace(index, body).first->second != body) run.conflict = index;
  } else if (part == "checkpoint") {
    run.checkpoints.insert(body + "\n");
  } else if (part == "attestation") {
    run.attestations.insert(body + "\n");
    run.torn = from_hex(text_attribute(record, otlp::kTornLine)).value_or("");
  }
}

// The latest. One that does not open is chosen, so that the check reports it.
std::optional<std::string> choose_checkpoint(const ReceivedRun& run, const KeyRing& keys) {
  std::optional<std::string> chosen;
  std::uint64_t most = 0;
  for (const std::string& envelope : run.checkpoints) {
    try {
      const std::uint64_t count = open_attestation(envelope, keys).event_count;
      if (count >= most) chosen = envelope;
      most = std::max(most, count);
    } catch (const Error&) {
      return envelope;
    }
  }
  return chosen;
}

RunCheck check_received(const std::string& id, const ReceivedRun& run, const KeyRing& keys, int events) {
  if (run.conflict)
    return {id, Finding::tampered,
            fmt::format("event {} was edited: its copies differ, or it has no number", *run.conflict)};
  if (run.attestations.size() > 1) return {id, Finding::tampered, "it has two attestations"};
  std::string log;
  std::int64_t expected = 0;
  for (const auto& [index, line] : run.lines) {
    if (index != expected++) return {id, Finding::missing, fmt::format("event {} is not in the file", expected - 1)};
    log.append(line).append("\n");
  }
  if (!write_all(events, log + run.torn)) throw_errno("file-not-written", "hold the events of run " + id);
  RunFiles files{.id = id, .checkpoint = choose_checkpoint(run, keys), .events = events};
  if (!run.attestations.empty()) files.attestation = *run.attestations.begin();
  return check_run(files, keys);
}

}  // namespace

Verification verify_received(const std::string& text, KeyRing keys,
                             const std::function<void(const RunCheck&, int events)>& visit) {
  std::map<std::string, ReceivedRun> runs;
  std::istringstream stream(text);
  while (!(stream >> std::ws).eof()) {
    Json request;
    try {
      stream >> request;
    } catch (const Json::exception& error) {
      throw Error("not-otlp", std::string("the file is not OTLP JSON in UTF-8: ") + error.what(),
                  "give the output of a collector's file exporter, with `format: json`", 1);
    }
    for (const Json& resource : member(request, "resourceLogs")) {
      for (const Json& scope : member(resource, "scopeLogs")) {
        for (const Json& record : member(scope, "logRecords")) add_record(record, runs, keys);
      }
    }
  }
  if (runs.empty())
    throw Error("no-such-run", "the file holds no run of cordon's", "check the collector's logs pipeline", 1);
  Verification result;
  for (const auto& [id, run] : runs) {
    const Fd events(::memfd_create("events", MFD_CLOEXEC));
    visit(result.runs.emplace_back(check_received(id, run, keys, events.get())), events.get());
  }
  return result;
}

}  // namespace cordon
