#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "base/host_env.h"
#include "cli/flags/run_choice.h"
#include "rollback/overview.h"

// What the files of `cordon rollback` and `cordon undo` share.
namespace cordon {

struct RollbackOptions {
  Strings words;  // the id, unless --last is given, and then paths
  bool last = false;
  std::optional<std::string> turn;  // --turn or --to
  std::optional<std::string> label;
  std::optional<std::string> run;
  Retention retention;
  bool accept_limits = false;
  bool dry_run = false;
  bool yes = false;
  bool force = false;
  bool discard = false;
  bool json = false;
};

// One run's record, and the changes that the command line picks from it.
struct RollbackSubject {
  enum class Span : std::uint8_t { since_turn, one_turn };

  RollbackSubject(const RollbackOptions& options, const std::string& id, Span span,
                  RollbackRecord::Purpose purpose = RollbackRecord::Purpose::read);

  // Printable, and relative to the workspace where it can be.
  std::string name(std::string_view path) const;

  HostEnv host = HostEnv::capture();
  std::unique_ptr<RollbackRecord> record;
  std::unique_ptr<Baseline> later;
  std::unique_ptr<Baseline> baseline;
  Strings paths;
  Changes changes;
};

std::string find_saved_run(const HostEnv& host, std::optional<std::string> wanted);
std::string chosen_run(const RollbackOptions& options, bool must_be_named);
int with_rollback_errors(const std::function<int()>& action);
int restore_command(const RollbackOptions& options);
int mark_command(const RollbackOptions& options);

// Whether it tells what happened, or what a restore would do.
enum class Telling : std::uint8_t { happened, to_undo };

// Unless paths were chosen.
void fold_ignored(const RollbackSubject& subject, Overview& overview);
// Indented lines. Directories that git ignores are folded.
std::string overview_text(const RollbackSubject& subject, Overview overview, Telling telling, std::size_t most_items,
                          const std::string& indent = "  ");
std::string item_text(const RollbackSubject& subject, const Overview::Item& item);
// How many changes there are, and how many of them the lists leave out as git's own.
std::string count_text(const Changes& changes);
std::string turn_title(const Turn& turn, std::size_t number);
std::string loss_text(const RollbackInfo& info);

// Prints `head` with the list `changes` added, without holding it all. With no `head`, prints only the list.
void print_changes_json(const RollbackSubject& subject, const nlohmann::ordered_json& head, bool with_diffs = false);

}  // namespace cordon
