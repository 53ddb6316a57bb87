#include "audit/ledger.h"

#include <sys/file.h>

#include <algorithm>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/disk.h"
#include "audit/encoding.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/random.h"

namespace cordon {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::ordered_json;

constexpr std::string_view kDamagedPrefix = "ledger.damaged-";

Strings evidence_files(const AuditStore& store) {
  Strings names = list_directory(store.directory());
  std::erase_if(names, [](const std::string& name) { return !name.starts_with(kDamagedPrefix); });
  std::ranges::sort(names);
  return names;
}

void note_entry(LedgerContents& ledger, std::uint64_t index, std::string_view line) {
  const Json entry = parse_object(line);
  const std::string type = text_member(entry, "type");
  if (entry.contains("previous_keyid")) ledger.signers.insert(text_member(entry, "previous_keyid"));
  if (const std::string id = text_member(entry, "session_id"); type == "run" && is_run_id(id)) {
    ledger.runs.emplace(id, LedgerRun{index, text_member(entry, "attestation_sha256")});
  } else if (type == "pruned") {
    for (const std::string& pruned : list_member(entry, "session_ids")) ledger.pruned.insert(pruned);
  } else if (type == "lost") {
    for (const std::string& lost : list_member(entry, "session_ids")) ledger.lost.insert(lost);
  } else if (type == "restart") {
    ledger.has_gap = ledger.has_gap || !flag_member(entry, "whole");
    for (const std::string& signer : list_member(entry, "keyids")) ledger.signers.insert(signer);
  } else if (type == "segment") {
    ledger.earlier_damage.push_back(text_member(entry, "damage"));
    const Strings files = list_member(entry, "files");
    const Strings digests = list_member(entry, "sha256");
    for (std::size_t i = 0; i < std::min(files.size(), digests.size()); ++i) ledger.evidence[files[i]] = digests[i];
  }
}

// `signed_part` is the chain at the head's size, and `signed_bytes` its length.
std::string compare_with_head(const ChainScan& scan, const LedgerHead& head, const Chain& signed_part,
                              std::uint64_t signed_bytes) {
  const std::uint64_t found = scan.chain.tree.size();
  const std::uint64_t expected = head.chain.tree.size();
  if (scan.first_break) return fmt::format("entry {} {}", scan.first_break->index, scan.first_break->what);
  if (!scan.torn_sha256.empty()) return fmt::format("entry {} is cut short", found);
  if (found < expected) return fmt::format("it ends before entry {}, but its head signs {}", found, expected);
  if (found > expected + 1) return fmt::format("its head does not sign the entries from {} on", expected);
  if (signed_part.tree.root() != head.chain.tree.root()) {
    return fmt::format("entry {} was edited, or the ledger was rewritten", expected - 1);
  }
  if (signed_bytes != head.bytes || signed_part.last != head.chain.last) return "its head was edited";
  return "";
}

// The ledger, with its first so many entries taken in.
struct Reading {
  LedgerContents contents;
  ChainScan scan;
  Chain part;
  std::uint64_t part_bytes = 0;
  bool rest_shows_cut = false;  // zeros, or a writer's unfinished repair

  Reading(const AuditStore& store, std::uint64_t size) {
    scan = scan_chain(open_stored(store.ledger()).get(), 0, [&](const Chain& chain, std::string_view line) {
      if (chain.tree.size() > size) {
        rest_shows_cut = rest_shows_cut || line.find('\0') != std::string_view::npos || type_of_line(line) == "restart";
        return;
      }
      note_entry(contents, chain.tree.size() - 1, line);
      part_bytes += line.size() + 1;
      if (chain.tree.size() == size) part = chain;
    });
  }
};

// `signed_part_is_there` says whether the ledger starts with all that a sound head signs.
void allow_for_restart(const AuditStore& store, const KeyRing& keys, LedgerContents& ledger,
                       bool signed_part_is_there) {
  const auto anchor = Anchor::is_of_this_boot(store) ? std::nullopt : Anchor::read(store, keys);
  if (!anchor || (ledger.head && ledger.head->chain.tree.size() < anchor->size)) return;
  Reading synced(store, anchor->size);
  if (synced.part.tree.size() != anchor->size || synced.part.tree.root() != anchor->root) return;
  if (signed_part_is_there && (ledger.head || anchor->size == 0)) {
    ledger.uncommitted = ledger.uncommitted || !ledger.damage.empty();
    ledger.damage.clear();
  } else {
    const std::optional<LedgerHead> head = ledger.head;
    if (head && synced.scan.chain.tree.size() >= head->chain.tree.size() && !synced.rest_shows_cut) return;
    ledger = std::move(synced.contents);
    ledger.head = {.origin = anchor->origin, .bytes = synced.part_bytes, .chain = synced.part};
    ledger.is_cut = true;
    if (head) ledger.entries_cut = head->chain.tree.size() - anchor->size;
  }
  ledger.restart = anchor;
}

KeyRing ring_with(const AuditStore& store, const SigningKey& key) {
  KeyRing keys(store.keys());
  keys.add(key.public_key());
  return keys;
}

bool write_at(int fd, std::string_view bytes, std::uint64_t offset) {
  return ::lseek(fd, static_cast<off_t>(offset), SEEK_SET) >= 0 && write_all(fd, bytes);
}

bool changed_after(const FileStatus& file, const FileStatus& other) {
  return std::pair(file.st_ctim.tv_sec, file.st_ctim.tv_nsec) > std::pair(other.st_mtim.tv_sec, other.st_mtim.tv_nsec);
}

}  // namespace

LedgerLock::LedgerLock(const AuditStore& store, bool exclusive)
    : directory_(open_path(store.directory(), O_RDONLY | O_DIRECTORY)) {
  if (!directory_ && errno == ENOENT && !exclusive) return;
  // A holder may have been stopped by Ctrl-Z, so the wait is bounded.
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  auto pause = 100us;
  while (!directory_ || ::flock(directory_.get(), (exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) throw_errno("ledger-unavailable", "lock " + store.directory());
    if (std::chrono::steady_clock::now() > deadline) {
      throw Error("ledger-busy", "another process keeps the audit ledger locked", "resume or end that cordon process");
    }
    std::this_thread::sleep_for(pause);
    pause = std::min(2 * pause, 10'000us);
  }
}

LedgerLock::~LedgerLock() {
  // Closing would not do while a forked child still has the descriptor.
  if (directory_) ::flock(directory_.get(), LOCK_UN);
}

LedgerContents LedgerContents::read(const AuditStore& store, const KeyRing& keys) {
  std::optional<LedgerHead> sound_head;
  std::string head_fault;
  try {
    const std::string file = read_stored(store.ledger_head(), 2 * LedgerHead::kFileSize).value_or("");
    if (!file.empty()) sound_head = LedgerHead::open(file, keys);
  } catch (const Error& error) {
    if (is_read_error(error)) throw;
    head_fault = std::string("its head ") + error.what();
  }
  const LedgerHead head = sound_head.value_or(LedgerHead{});
  Reading reading(store, head.chain.tree.size());
  LedgerContents ledger = std::move(reading.contents);
  ledger.head = sound_head;
  if (ledger.head) ledger.signers.insert(ledger.head->key_id);
  ledger.damage =
      head_fault.empty() ? compare_with_head(reading.scan, head, reading.part, reading.part_bytes) : head_fault;
  ledger.uncommitted = ledger.damage.empty() && reading.scan.chain.tree.size() > head.chain.tree.size();
  allow_for_restart(store, keys, ledger,
                    head_fault.empty() && reading.part.tree.root() == head.chain.tree.root() &&
                        reading.part_bytes == head.bytes && reading.part.last == head.chain.last);
  return ledger;
}

bool LedgerContents::may_have_lost(const std::string& id) const {
  const auto entry = runs.find(id);
  return restart && !pruned.contains(id) && !lost.contains(id) &&
         (entry == runs.end() || entry->second.index >= restart->size);
}

LedgerContents LedgerContents::salvage(const std::string& path) {
  LedgerContents ledger;
  scan_chain(open_stored(path).get(), 0,
             [&](const Chain& chain, std::string_view line) { note_entry(ledger, chain.tree.size() - 1, line); });
  return ledger;
}

Strings damaged_segments(const AuditStore& store) {
  Strings paths;
  for (const std::string& name : evidence_files(store)) {
    if (name.ends_with(".ndjson")) paths.push_back(join_path(store.directory(), name));
  }
  return paths;
}

std::optional<VerifiedHead> VerifiedHead::read(const AuditStore& store, const SigningKey& key) {
  const auto file = try_read_file(store.ledger_head(), LedgerHead::kFileSize);
  if (!file) return std::nullopt;
  try {
    return VerifiedHead{*file, LedgerHead::open(*file, ring_with(store, key))};
  } catch (const Error&) {
    return std::nullopt;
  }
}

LedgerWriter::LedgerWriter(const AuditStore& store, const SigningKey& key, bool thorough,
                           std::optional<VerifiedHead> known)
    : store_(store), key_(key), lock_(store, true) {
  const LedgerContents contents = load_head(thorough, std::move(known));
  if (!contents.damage.empty()) set_aside();
  open_files();
  // What was dropped must not come back beneath a later head.
  if (contents.uncommitted || contents.is_cut) ::fdatasync(ledger_.get());
  if (contents.is_cut) continue_after_cut(contents);
  if (head_.chain.tree.size() == 0) link_to_evidence(contents.damage);
}

void LedgerWriter::open_files() {
  ledger_ = open_path(store_.ledger(), O_RDWR | O_CREAT | O_NOFOLLOW, 0600);
  if (!ledger_) throw_errno("ledger-unwritable", "open " + store_.ledger());
  head_file_ = open_path(store_.ledger_head(), O_RDWR | O_CREAT | O_NOFOLLOW, 0600);
  if (!head_file_) throw_errno("ledger-unwritable", "open " + store_.ledger_head());
}

// Returns the contents if it had to read them. Nothing is ever signed on top of a head that was not verified first.
LedgerContents LedgerWriter::load_head(bool thorough, std::optional<VerifiedHead> known) {
  const auto ledger = link_status_of(store_.ledger());
  const auto head = link_status_of(store_.ledger_head());
  if ((ledger && !S_ISREG(ledger->st_mode)) || (head && !S_ISREG(head->st_mode)))
    return {.damage = "it is not a regular file"};
  if (!thorough && ledger && head && !changed_after(*ledger, *head)) {
    if (!known || try_read_file(store_.ledger_head(), LedgerHead::kFileSize) != known->file)
      known = VerifiedHead::read(store_, key_);
    if (known && known->head.bytes == static_cast<std::uint64_t>(ledger->st_size)) {
      head_ = std::move(known->head);
      return {};
    }
  }
  LedgerContents contents = LedgerContents::read(store_, ring_with(store_, key_));
  head_ = contents.damage.empty() ? contents.head.value_or(LedgerHead{}) : LedgerHead{};
  if ((contents.uncommitted || contents.is_cut) && ledger &&
      ::truncate(store_.ledger().c_str(), static_cast<off_t>(head_.bytes)) != 0) {
    throw_errno("ledger-unwritable", "truncate " + store_.ledger());
  }
  return contents;
}

// The runs of the entries that were cut are entered again. The ledger is whole if there are enough of those.
void LedgerWriter::continue_after_cut(const LedgerContents& contents) {
  const auto unlisted = std::ranges::count_if(store_.run_ids(), [&](const std::string& id) {
    return !contents.runs.contains(id) && !contents.lost.contains(id) && !store_.is_running(id);
  });
  const bool whole = contents.entries_cut ? std::cmp_greater_equal(unlisted, *contents.entries_cut) : head_.bytes == 0;
  Strings signers{contents.restart->key_id, contents.restart->head_key_id};
  std::erase(signers, "");
  append(Event("restart").flag("whole", whole).list("keyids", signers));
}

void LedgerWriter::set_aside() {
  ::unlink(store_.anchor().c_str());
  const std::string stem =
      fmt::format("{}/{}{}-{}", store_.directory(), kDamagedPrefix, format_time().substr(0, 10), random_hex(4));
  for (const auto& [path, ending] : {std::pair(store_.ledger(), ".ndjson"), std::pair(store_.ledger_head(), ".head")}) {
    if (::rename(path.c_str(), (stem + ending).c_str()) != 0 && errno != ENOENT) {
      throw_errno("ledger-unwritable", "set aside the damaged " + path);
    }
  }
}

// Also finishes the work of a writer that died after set_aside().
void LedgerWriter::link_to_evidence(const std::string& damage) {
  const Strings files = evidence_files(store_);
  if (files.empty()) return;
  Strings digests;
  for (const std::string& name : files) {
    digests.push_back(file_sha256_hex(open_stored(join_path(store_.directory(), name)).get()));
  }
  const std::string cause = damage.empty() ? "it was set aside earlier" : damage;
  warnings_.push_back(fmt::format(
      "the audit ledger was damaged ({}). It is kept as {}/{}*, and continues in a new segment. Run `cordon audit "
      "repair`, then `cordon audit verify --all`",
      cause, store_.directory(), kDamagedPrefix));
  append(Event("segment").text("damage", cause).list("files", files).list("sha256", digests));
  sync();
}

void LedgerWriter::append(Event entry) {
  LedgerHead next{.key_id = key_.public_key().id(), .chain = head_.chain};
  // A verifier with pinned keys must learn of every key that has vouched for a part of this history.
  if (!head_.key_id.empty() && head_.key_id != next.key_id) entry.text("previous_keyid", head_.key_id);
  const std::string line = next.chain.next_line(entry);
  next.chain.append(std::string_view(line).substr(0, line.size() - 1));
  next.bytes = head_.bytes + line.size();
  next.origin = head_.origin.empty() ? "cordon-ledger/" + hex_of(next.chain.last).substr(0, 16) : head_.origin;
  next.note = sign_checkpoint(next.origin, next.chain.tree, key_);
  if (write_at(ledger_.get(), line, head_.bytes) && write_at(head_file_.get(), next.serialise(), 0)) {
    head_ = std::move(next);
    return;
  }
  const int error = errno;
  const bool undone =
      ::ftruncate(ledger_.get(), static_cast<off_t>(head_.bytes)) == 0 &&
      (head_.note.empty() ? ::ftruncate(head_file_.get(), 0) == 0 : write_at(head_file_.get(), head_.serialise(), 0));
  errno = error;
  throw_errno("ledger-unwritable", (undone ? "append to " : "append to, or restore, ") + store_.ledger());
}

void LedgerWriter::enter_run(const Attestation& run, std::string_view envelope) {
  Event entry("run");
  entry.text("session_id", run.session_id)
      .number("event_count", static_cast<std::int64_t>(run.event_count))
      .text("merkle_root", hex_of(run.merkle_root))
      .text("attestation_sha256", sha256_hex(envelope));
  append(std::move(entry));
}

void LedgerWriter::enter_pruned(const Strings& ids) {
  enter_ids("pruned", ids);
}

void LedgerWriter::enter_lost(const Strings& ids) {
  enter_ids("lost", ids);
}

void LedgerWriter::enter_ids(const char* type, const Strings& ids) {
  constexpr std::size_t kIdsPerEntry = 1000;
  for (std::size_t at = 0; at < ids.size(); at += kIdsPerEntry) {
    const auto first = ids.begin() + static_cast<std::ptrdiff_t>(at);
    const auto count = static_cast<std::ptrdiff_t>(std::min(kIdsPerEntry, ids.size() - at));
    append(Event(type).list("session_ids", {first, first + count}));
  }
}

void LedgerWriter::sync(bool entered_losses) const {
  const std::optional<Anchor> last = Anchor::read(store_, ring_with(store_, key_));
  const std::string boot = boot_of(store_.directory());
  sync_listed_runs(store_, last && last->bytes <= head_.bytes ? last->bytes : 0);
  if (::fdatasync(ledger_.get()) != 0 || ::fdatasync(head_file_.get()) != 0 || !sync_path(store_.directory()))
    throw_errno("ledger-unwritable", "sync " + store_.ledger());
  if (last && (last->boot == boot ? last->root == head_.chain.tree.root() : !entered_losses)) return;
  Anchor{boot, head_.origin, head_.chain.tree.size(), head_.bytes, head_.chain.tree.root(), head_.key_id}.write(store_,
                                                                                                                key_);
}

}  // namespace cordon
