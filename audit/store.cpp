#include "audit/store.h"

#include <algorithm>

#include <fmt/format.h>

#include "audit/disk.h"
#include "audit/encoding.h"
#include "audit/run_order.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/random.h"

namespace cordon {
namespace {

using FileLock = struct flock;

constexpr std::size_t kLargestKey = 65536;

}  // namespace

std::string new_run_id() {
  const auto now = std::chrono::system_clock::now();
  std::string second = format_time(now).substr(0, 19);
  std::erase_if(second, [](char c) { return c == '-' || c == ':'; });
  std::ranges::replace(second, 'T', '-');
  const auto micros = std::chrono::duration_cast<std::chrono::microseconds>(now.time_since_epoch()).count();
  return fmt::format("{}-{:05x}{}", second, micros % 1'000'000, random_hex(2).substr(1));
}

bool is_run_id(std::string_view text) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; };
  return !text.empty() && text.size() <= 100 && std::ranges::all_of(text, fits);
}

std::string start_time_of(std::string_view id) {
  if (id.size() < 15 || !parse_unsigned(id.substr(0, 8)) || !parse_unsigned(id.substr(9, 6))) return "";
  return fmt::format("{}-{}-{}T{}:{}:{}", id.substr(0, 4), id.substr(4, 2), id.substr(6, 2), id.substr(9, 2),
                     id.substr(11, 2), id.substr(13, 2));
}

std::string choose_run(const Strings& ids, const std::optional<std::string>& wanted, const std::string& list_command) {
  if (!wanted && ids.empty()) throw Error("no-such-run", "no run has been recorded", "see `" + list_command + "`", 1);
  if (!wanted) return ids.back();
  if (std::ranges::count(ids, *wanted) > 0) return *wanted;
  Strings matches;
  std::ranges::copy_if(ids, std::back_inserter(matches), [&](const std::string& id) {
    return !wanted->empty() && (id.starts_with(*wanted) || id.ends_with(*wanted));
  });
  if (matches.size() == 1) return matches.front();
  if (matches.empty()) throw Error("no-such-run", "there is no run " + *wanted, "see `" + list_command + "`", 1);
  throw Error("ambiguous-run", *wanted + " fits " + counted(matches.size(), "run"),
              "give more of the id; see `" + list_command + "`", 1);
}

bool take_run_lock(int fd) {
  FileLock lock{.l_type = F_WRLCK};
  return ::fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

bool is_run_locked(const std::string& path) {
  const Fd file = open_stored(path);
  FileLock lock{.l_type = F_RDLCK};
  return file && ::fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

Strings AuditStore::run_ids() const {
  Strings ids = list_directory(directory());
  std::erase_if(ids, [](const std::string& name) { return !is_run_id(name); });
  return in_order(std::move(ids));
}

Strings AuditStore::in_order(Strings ids) const {
  return in_run_order(state_, std::move(ids));
}

bool AuditStore::is_running(const std::string& id) const {
  return is_run_locked(open_run(id));
}

std::string AuditStore::default_key_pem() const {
  if (auto pem = try_read_file(default_key(), kLargestKey)) return std::move(*pem);
  if (errno == ENOENT) {
    make_directories(keys());
    // Of several first runs, one wins, and all use its key.
    if (!create_key_file(default_key(), generate_key_pem(false)) && errno != EEXIST) {
      throw_errno("audit-unwritable", "create the signing key " + default_key());
    }
  }
  return read_file(default_key(), kLargestKey);
}

SigningKey AuditStore::signing_key(const std::optional<std::string>& file) const {
  return file ? SigningKey::load(*file) : SigningKey(default_key_pem(), default_key());
}

void AuditStore::remember(const PublicKey& key) const {
  const std::string path = keys() + "/" + key.id() + ".pub";
  if (try_read_file(path, kLargestKey) == key.pem()) return;
  make_directories(keys());
  replace_file_durably(path, key.pem());
  for (const std::string& above : {state_, std::string(parent_path(state_))}) sync_path(above);
}

}  // namespace cordon
