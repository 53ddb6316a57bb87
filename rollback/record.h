#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "rollback/authorship.h"
#include "rollback/journal_file.h"
#include "rollback/objects.h"

namespace cordon {

std::string rollback_root(const std::string& state_dir);
// Where runs share their saved contents.
std::string rollback_pool(const std::string& state_dir);
// In the order in which they ran.
Strings rollback_ids(const std::string& state_dir);

// While a run or a restore changes files, it touches its record's directory this often.
inline constexpr int kHeartbeatMilliseconds = 100;

struct RollbackInfo {
  std::string id;
  std::string started;
  Strings argv;
  std::string workspace;
  Strings exclusions;
  bool running = false;
  std::string ended;                          // empty until its end is written
  std::optional<std::uint64_t> change_count;  // as the run left things
  bool killed = false;
  bool lost = false;  // a part of the journal may never have reached the disk
  bool restored = false;
  std::optional<std::uint64_t> bytes;  // with what it shares with other runs

  // Reads no more than it must. A damaged record gives what is left of it.
  static RollbackInfo peek(const std::string& state_dir, const std::string& id);
  bool excludes(std::string_view path) const;
};

// From one mark to the next. Turn 0 is what comes before the first mark.
struct Turn {
  enum class Kind : std::uint8_t { start, prompt, mark, restore, resumed };

  Kind kind = Kind::start;
  std::string label;
  std::string started;
  std::string last_change;
  Strings commands;
  std::uint64_t offset = 0;           // of its first line
  std::optional<LinePlace> overview;  // of its changes, written at its end
  // Of a restore:
  std::size_t back_to = 0;
  bool of_chosen_paths = false;
  bool discards = false;  // it did not save what it took away
  bool interrupted = false;
  bool had_problems = false;

  bool is_partial() const { return of_chosen_paths || interrupted || had_problems; }
};

std::string_view name_of(Turn::Kind kind);

// A rename with a directory on one side. An empty path lies outside the trees under rollback.
struct DirectoryMove {
  std::string from;
  std::string to;
  bool exchange = false;
  std::string inode;  // of `from`, or else of `to`

  static DirectoryMove in_line(const nlohmann::ordered_json& line);
  // Asks the disk, for a writer that died inside it.
  bool has_happened() const;
};

// One run's journal.ndjson and saved contents. A line is written before the change that it allows.
class RollbackRecord {
 public:
  enum class Purpose : std::uint8_t { read, restore };

  // These throw Error. Only one process at a time can have a record for restoring.
  static std::unique_ptr<RollbackRecord> create(const std::string& state_dir, const RollbackInfo& info);
  static std::unique_ptr<RollbackRecord> load(const std::string& state_dir, const std::string& id,
                                              Purpose purpose = Purpose::read);
  RollbackRecord(std::string state_dir, const std::string& id, Fd journal);

  const RollbackInfo& info() const { return info_; }
  const std::vector<Turn>& turns() const { return turns_; }
  const std::string& state_dir() const { return state_dir_; }
  const std::string& directory() const { return directory_; }
  JournalFile& file() { return file_; }
  const JournalFile& file() const { return file_; }
  ObjectStore& objects() { return objects_; }
  const ObjectStore& objects() const { return objects_; }
  Authorship& authorship() { return authorship_; }
  const Authorship& authorship() const { return authorship_; }
  // A writer was killed, so a directory may have gone without a line that says so.
  bool was_interrupted() const;

  // Takes in what a restore of this live run has written, and closes it if it was killed. Throws Error.
  void catch_up();

  // The rest throw SystemFailure.
  void append(const nlohmann::ordered_json& line);
  void begin_turn(const Turn& turn);
  // Something could not be saved, and its change cannot be refused.
  void note_gap();
  void end_run(std::uint64_t change_count);
  void end_restore(bool had_problems);
  // Safe beside the writer.
  void sync();
  // Once a finished record is synced: notes its length, by which a later loss is known, and shares its contents.
  void close();

 private:
  void apply(std::string_view type, const nlohmann::ordered_json& line, LinePlace place);
  void apply_left(const nlohmann::ordered_json& line);
  void apply_ending(const nlohmann::ordered_json& line);
  void read_on();
  void settle(bool writes);

  std::string state_dir_;
  std::string directory_;
  JournalFile file_;
  ObjectStore objects_;
  Authorship authorship_;
  RollbackInfo info_;
  std::vector<Turn> turns_;
  Fd restore_lock_;
  std::string boot_;                        // of the latest writer
  std::optional<std::int64_t> busy_since_;  // the oldest change whose result is not noted yet
  std::optional<DirectoryMove> moving_;
  bool restoring_ = false;
  bool names_synced_ = false;
};

}  // namespace cordon
