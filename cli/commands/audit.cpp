// `cordon audit`: the command itself, its keys and its upkeep.
#include "cli/commands/audit.h"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "audit/read/summary.h"
#include "audit/write/upkeep.h"
#include "base/file.h"
#include "base/host_env.h"
#include "cli/commands/audit_export.h"
#include "cli/flags/run_choice.h"
#include "cli/output/output.h"
#include "supervisor/workspace_cache.h"

namespace cordon {
namespace {

struct Options {
  std::optional<std::string> key_file;
  std::optional<std::string> algorithm;
  Strings runs;
  Retention retention;
  bool dry_run = false;
  bool force = false;
  bool json = false;
};

void print_key(const PublicKey& key, bool json) {
  if (!json) return print(key.pem());
  print_json({{"keyid", key.id()}, {"algorithm", key.is_ed25519() ? "ed25519" : "p256"}, {"public_key", key.pem()}});
}

int show_key(const Options& options) {
  print_key(AuditStore(HostEnv::capture().state_dir()).signing_key(options.key_file).public_key(), options.json);
  return 0;
}

int make_key(const Options& options) {
  const std::string algorithm = options.algorithm.value_or("ed25519");
  if (algorithm != "ed25519" && algorithm != "p256") {
    throw Error("usage", "unknown algorithm " + algorithm, "use ed25519 or p256");
  }
  const std::string& path = *options.key_file;
  const std::string pem = generate_key_pem(algorithm == "p256");
  if (!create_key_file(path, pem)) {
    throw_errno("file-not-written", "create " + path, errno == EEXIST ? "name a new file" : "");
  }
  print_key(SigningKey(pem, path).public_key(), options.json);
  print_stderr(
      fmt::format("cordon: wrote the private key to {}. Keep it where no sandbox can read it.\n", printable(path)));
  return 0;
}

int repair(const Options& options) {
  const AuditStore store(HostEnv::capture().state_dir());
  const Repairs repairs = repair_audit(store, store.signing_key(options.key_file));
  if (options.json) {
    print_json({{"sealed", repairs.sealed},
                {"entered", repairs.entered},
                {"lost", repairs.lost},
                {"warnings", repairs.warnings}});
    return repairs.complete ? 0 : 1;
  }
  for (const std::string& warning : repairs.warnings) print_warning(warning);
  for (const std::string& id : repairs.sealed) print_line("sealed " + id + " as interrupted");
  for (const std::string& id : repairs.entered) print_line("entered " + id + " in the ledger");
  for (const std::string& id : repairs.lost) print_line("entered " + id + " as lost");
  if (repairs.lost.empty() && repairs.sealed.empty() && repairs.entered.empty() && repairs.warnings.empty())
    print_line("nothing to repair");
  return repairs.complete ? 0 : 1;
}

Strings runs_to_remove(const Options& options, const AuditStore& store, const Strings& ids) {
  if (options.runs.empty()) return options.retention.expired(ids);
  Strings chosen;
  for (const std::string& word : options.runs) {
    const std::string id = choose_run(ids, find_labelled_run(store, word).value_or(word), "cordon audit list");
    if (store.is_running(id)) throw Error("run-is-live", "run " + id + " has not ended", "wait for it, or stop it", 1);
    if (std::ranges::count(chosen, id) == 0) chosen.push_back(id);
  }
  return chosen;
}

// Returns their workspaces.
Strings remove_orphaned_caches(const HostEnv& host, bool dry_run) {
  Strings workspaces;
  for (const WorkspaceCache& cache : list_orphaned_caches(host)) {
    if (dry_run || remove_workspace_cache(cache)) workspaces.push_back(cache.workspace);
  }
  return workspaces;
}

int clean_up(const Options& options) {
  const HostEnv host = HostEnv::capture();
  const AuditStore store(host.state_dir());
  if (!options.runs.empty() && options.retention.is_given())
    throw Error("usage", "it is not clear which runs to remove", "give ids or options, not both");
  if (options.runs.empty()) options.retention.expired({});  // a bad option is refused before the history is read
  const Strings caches = options.runs.empty() ? remove_orphaned_caches(host, options.dry_run) : Strings{};
  std::map<std::string, Finding> findings;
  Strings ids;
  for (const RunCheck& run : verify_audit(store, KeyRing(store.keys()), {.runs = VerifyRequest::Runs::all}).runs) {
    findings[run.id] = run.finding;
    ids.push_back(run.id);
  }
  Strings removed;
  Strings evidence;
  for (const std::string& id : runs_to_remove(options, store, ids)) {
    const bool suspect = findings[id] >= Finding::unlisted;
    if (findings[id] != Finding::running) (suspect && !options.force ? evidence : removed).push_back(id);
  }
  if (!options.dry_run && !removed.empty()) {
    for (const std::string& warning : prune_runs(store, store.signing_key(options.key_file), removed)) {
      print_warning(warning);
    }
  }
  if (options.json) {
    print_json({{"dry_run", options.dry_run},
                {"removed", removed},
                {"kept_as_evidence", evidence},
                {"removed_caches", caches}});
    return 0;
  }
  for (const std::string& id : evidence) {
    print_warning(fmt::format("run {} is {}, and is kept as evidence; --force removes it", id, name_of(findings[id])));
  }
  if (options.dry_run && !removed.empty()) print_line(join(removed, "\n"));
  print_line(fmt::format("{} {}, {} left", options.dry_run ? "would remove" : "removed", counted(removed.size(), "run"),
                         ids.size() - removed.size()));
  if (!caches.empty())
    print_line(fmt::format("{} the caches of {}", options.dry_run ? "would remove" : "removed",
                           counted(caches.size(), "deleted workspace")));
  return 0;
}

void define(Command& audit) {
  audit.examples = {"cordon audit show --last", "cordon audit verify --all --public-key-file cordon.pub"};
  define_audit_reading(audit);
  define_audit_proving(audit);
  define_audit_sync(audit);

  auto& options = audit.make_state<Options>();
  const auto add = [&](const char* name, const char* summary, int (*action)(const Options&)) -> Command& {
    Command& command = audit.subcommand(name, summary);
    command.action = [&options, action] { return action(options); };
    command.flag("--json", options.json, "Print JSON");
    return command;
  };
  const auto add_key_option = [&](Command& command) {
    command.option("--audit-sign-key", "FILE", options.key_file, "Use this private key, not the default one");
  };
  add_key_option(add("key", "Print the public half of the signing key", show_key));

  Command& keygen = add("keygen", "Make a key for --audit-sign-key, and print its public half", make_key);
  keygen.positional("FILE", options.key_file, "The new private key's file", true);
  keygen.option("--algorithm", "NAME", options.algorithm, "ed25519 (the default) or p256");
  keygen.examples = {"cordon audit keygen ~/.ssh/cordon.pem > cordon.pub"};

  add_key_option(add("repair", "Seal interrupted runs, and continue a damaged ledger", repair));

  Command& cleanup = add("cleanup", "Remove old runs, and the caches of deleted workspaces", clean_up);
  cleanup.positionals("ID", options.runs, "The runs to remove");
  options.retention.define(cleanup);
  cleanup.flag("--dry-run", options.dry_run, "Only list what would be removed");
  cleanup.flag("--force", options.force, "Also remove runs that do not verify");
  add_key_option(cleanup);
  cleanup.examples = {"cordon audit cleanup --older-than 90d --keep 100"};
}

const Subcommand kAudit{"audit", "Read and verify the signed records of runs", define, HelpGroup::after};

}  // namespace

std::string outcome_of(const RunSummary& run) {
  return run.exit_status ? fmt::format("exit {}", *run.exit_status) : run.state;
}

}  // namespace cordon
