#include "supervisor/export/record_rules.h"

#include <algorithm>

#include "audit/store.h"
#include "base/path.h"
#include "base/wildcard.h"
#include "supervisor/export/sender.h"
#include "tiers/under_ceiling.h"

namespace cordon {
namespace {

std::optional<std::string> settle_key(const Ceiling& ceiling, std::optional<std::string> key_file,
                                      const HostEnv& host) {
  for (const ManagedFile& file : ceiling.files) {
    if (!file.sign_key) continue;
    if (key_file && canonical_path(join_path(host.cwd, *key_file)) != canonical_path(*file.sign_key))
      throw file.refusal("another signing key than " + *file.sign_key + " (--audit-sign-key)");
    key_file = file.sign_key;
  }
  if (std::ranges::any_of(ceiling.files, [](const ManagedFile& file) { return file.signers.has_value(); }))
    require_within_ceiling(&ceiling,
                           {Right::Kind::signer, AuditStore(host.state_dir()).signing_key(key_file).public_key().id()});
  return key_file;
}

}  // namespace

std::optional<std::string> settle_record(const RecordChoice& choice, const HostEnv& host, Settings& settings) {
  if (!choice.kept) {
    require_within_ceiling(settings.ceiling.get(), {Right::Kind::unrecorded, "", Origin::flag("--no-audit")});
    return choice.key_file;
  }
  if (settings.otlp) {
    for (std::string& notice : export_notices(*settings.otlp, host)) settings.notices.push_back(std::move(notice));
    // Whoever has the collector's token can fill it with events.
    for (const char* name : {"OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_LOGS_HEADERS"}) {
      if (!host.variables.contains(name) || matches_any(settings.environment.forward, name)) continue;
      settings.environment.deny.emplace_back(name);
      settings.notices.push_back(std::string(name) + " is withheld; --env forwards it");
    }
    for (const char* name : {"OTEL_EXPORTER_OTLP_CLIENT_KEY", "OTEL_EXPORTER_OTLP_LOGS_CLIENT_KEY"}) {
      if (const std::string file = host.get(name); !file.empty() && !matches_any(settings.environment.forward, name))
        settings.filesystem.hide.push_back(
            {join_path(host.cwd, file), Origin::own("the collector's login"), false, true});
    }
  }
  return settings.ceiling ? settle_key(*settings.ceiling, choice.key_file, host) : choice.key_file;
}

}  // namespace cordon
