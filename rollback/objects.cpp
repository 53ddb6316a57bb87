#include "rollback/objects.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

#include <algorithm>
#include <array>
#include <utility>

#include "audit/disk.h"
#include "base/file.h"
#include "base/interruption.h"
#include "base/path.h"
#include "base/random.h"
#include "base/sha256.h"
#include "rollback/entry.h"

namespace cordon {
namespace {

constexpr std::uint64_t kWorthSharing = 16 << 10;
constexpr std::uint64_t kLargestWhole = 128 << 10;
// Pieces are as large as still fits, so a growing file stores each byte at most once for each size.
constexpr std::array<std::uint64_t, 3> kPieceSizes{4 << 20, 512 << 10, 64 << 10};
constexpr std::size_t kNameLength = 64;
constexpr std::size_t kMostPackedKnown = 20000;
constexpr const char* kPack = "pack";

std::uint64_t next_piece(std::uint64_t left) {
  const auto* size = std::ranges::find_if(kPieceSizes, [&](std::uint64_t each) { return each <= left; });
  return size == kPieceSizes.end() ? left : *size;
}

// What the file lacks reads as zeros.
std::string read_range(int file, std::uint64_t offset, std::uint64_t length) {
  std::string bytes(length, '\0');
  for (std::size_t done = 0; done < length;) {
    const ssize_t got = ::pread(file, bytes.data() + done, length - done, static_cast<off_t>(offset + done));
    if (got == 0) break;
    insist(got > 0 || errno == EINTR);
    done += static_cast<std::size_t>(std::max<ssize_t>(got, 0));
  }
  return bytes;
}

std::string digest_of(int file, std::uint64_t offset, std::uint64_t length) {
  constexpr std::uint64_t kStep = 64 << 10;
  Sha256 digest;
  for (std::uint64_t done = 0; done < length; done += kStep)
    digest.add(read_range(file, offset + done, std::min(kStep, length - done)));
  return hex_of(digest.finish());
}

std::string list_pieces(std::uint64_t size, const std::function<std::string(std::uint64_t, std::uint64_t)>& name_of) {
  std::string list;
  for (std::uint64_t at = 0; at < size; at += next_piece(size - at)) list += name_of(at, next_piece(size - at)) + "\n";
  return list;
}

void send_range(int from, int to, off_t begin, off_t end, off_t shift) {
  insist(::lseek(to, begin + shift, SEEK_SET) >= 0);
  while (begin < end) {
    const ssize_t sent = ::sendfile(to, from, &begin, static_cast<std::size_t>(end - begin));
    if (sent == 0) return;
    insist(sent > 0 || errno == EINTR);
  }
}

// To the end of `to`, which is `to_offset` bytes long.
void copy_range(int from, std::uint64_t offset, std::uint64_t length, int to, std::uint64_t to_offset) {
  const file_clone_range clone{.src_fd = from, .src_offset = offset, .src_length = length, .dest_offset = to_offset};
  if (length == 0 || ::ioctl(to, FICLONERANGE, &clone) == 0) return;
  const auto end = static_cast<off_t>(offset + length);
  const off_t shift = static_cast<off_t>(to_offset) - static_cast<off_t>(offset);
  for (auto at = static_cast<off_t>(offset); at < end;) {
    const off_t data = ::lseek(from, at, SEEK_DATA);
    if (data >= end || (data < 0 && errno == ENXIO)) break;
    const off_t hole = data < 0 ? end : ::lseek(from, data, SEEK_HOLE);
    insist(hole >= 0);
    send_range(from, to, data < 0 ? at : data, std::min(hole, end), shift);
    at = hole;
  }
  insist(::ftruncate(to, end + shift) == 0);
}

}  // namespace

void copy_content(int from, int to) {
  copy_range(from, 0, state_of(from).size, to, 0);
}

bool is_same_content(std::string_view name, std::string_view other) {
  return name.substr(0, kNameLength) == other.substr(0, kNameLength) && name.ends_with('+') == other.ends_with('+');
}

bool has_content(int file, std::uint64_t size, const std::string& name) {
  const auto digest = std::bind_front(digest_of, file);
  return name.starts_with(name.ends_with('+') ? sha256_hex(list_pieces(size, digest)) : digest_of(file, 0, size));
}

Fd ObjectStore::create(const std::string& name, int flags) {
  const std::string path = join_path(directory_, name);
  Fd file = open_path(path, O_RDWR | O_CREAT | flags, 0600);
  // This thread's umask is whatever the sandbox last used.
  if (!file && (errno == ENOENT || errno == EACCES)) {
    insist(::mkdir(directory_.c_str(), 0700) == 0 || errno == EEXIST);
    ::chmod(directory_.c_str(), 0700);
    file = open_path(path, O_RDWR | O_CREAT | flags, 0600);
  }
  insist(file && ::fchmod(file.get(), 0600) == 0);
  return file;
}

std::string ObjectStore::save_packed(int file, std::uint64_t size) {
  const std::string bytes = read_range(file, 0, size);
  const std::string name = sha256_hex(bytes);
  const std::lock_guard lock(mutex_);
  auto known = packed_.find(name);
  if (known == packed_.end()) {
    if (!pack_) pack_ = create(kPack, 0);
    const off_t end = ::lseek(pack_.get(), 0, SEEK_END);
    insist(end >= 0 && write_all(pack_.get(), bytes));
    pack_changed_ = true;
    if (packed_.size() == kMostPackedKnown) packed_.clear();
    known = packed_.emplace(name, static_cast<std::uint64_t>(end)).first;
  }
  return name + "@" + std::to_string(known->second);
}

// `fill` returns the name of what it has in fact written.
std::string ObjectStore::save_loose(const std::string& name, std::uint64_t size,
                                    const std::function<std::string(int copy)>& fill) {
  // A power cut may have left one that is cut short.
  const auto known = link_status_of(join_path(directory_, name));
  if (known && std::cmp_equal(known->st_size, size)) return name;
  const std::string temporary = join_path(directory_, "incoming-" + random_hex(6));
  const Fd copy = create(temporary, O_EXCL);
  try {
    std::string written = fill(copy.get());
    insist(::rename(temporary.c_str(), join_path(directory_, written).c_str()) == 0);
    const std::lock_guard lock(mutex_);
    unsynced_.push_back(written);
    return written;
  } catch (const SystemFailure&) {
    ::unlink(temporary.c_str());
    throw;
  }
}

std::string ObjectStore::save_range(int file, std::uint64_t offset, std::uint64_t length) {
  if (thread_is_ending()) throw SystemFailure{EINTR};
  const FileState before = state_of(file);
  const std::string name = digest_of(file, offset, length);
  return save_loose(name, length, [&](int copy) {
    copy_range(file, offset, length, copy, 0);
    // Something may be writing to the file, and a write does not always show in its times at once.
    constexpr std::int64_t kSettled = 60'000'000'000;
    const bool steady =
        before.changed == state_of(file).changed && before.changed.total() + kSettled < FileTime::now().total();
    return steady ? name : digest_of(copy, 0, length);
  });
}

std::string ObjectStore::save(int file, std::uint64_t size) {
  if (size < kWorthSharing) return save_packed(file, size);
  if (size <= kLargestWhole) return save_range(file, 0, size);
  const std::string list = list_pieces(size, std::bind_front(&ObjectStore::save_range, this, file));
  const std::string name = sha256_hex(list);
  save_loose(name, list.size(), [&](int copy) -> const std::string& {
    insist(write_all(copy, list));
    return name;
  });
  return name + "+";
}

void ObjectStore::visit_verified(const std::string& name, std::uint64_t size, const PartVisitor& visit) const {
  const std::string digest = name.substr(0, kNameLength);
  const std::size_t at = name.find('@');
  const bool is_packed = at != std::string::npos;
  const Fd object = open_path(join_path(directory_, is_packed ? kPack : base_name(digest)), O_RDONLY | O_NONBLOCK);
  if (!object) throw SystemFailure{errno == ENOENT ? EBADMSG : errno};
  const std::uint64_t offset = is_packed ? parse_unsigned(name.substr(at + 1)).value_or(0) : 0;
  const std::uint64_t length = is_packed ? size : state_of(object.get()).size;
  if (digest_of(object.get(), offset, length) != digest) throw SystemFailure{EBADMSG};
  if (!name.ends_with('+')) return visit(object.get(), offset, length);
  for (const std::string& piece : split(read_range(object.get(), 0, length), '\n')) visit_verified(piece, 0, visit);
}

void ObjectStore::verify(const std::string& name, std::uint64_t size) const {
  visit_verified(name, size, [](int, std::uint64_t, std::uint64_t) {});
}

std::string ObjectStore::read(const std::string& name, std::uint64_t size) const {
  std::string bytes;
  visit_verified(name, size, [&](int object, std::uint64_t offset, std::uint64_t length) {
    bytes += read_range(object, offset, length);
  });
  return bytes;
}

void ObjectStore::copy_to(const std::string& name, std::uint64_t size, int file) const {
  if (size < kWorthSharing) return insist(write_all(file, read(name, size)));
  std::uint64_t done = 0;
  visit_verified(name, size, [&](int object, std::uint64_t offset, std::uint64_t length) {
    copy_range(object, offset, length, file, std::exchange(done, done + length));
  });
}

void ObjectStore::sync() {
  std::unique_lock lock(mutex_);
  Strings names = std::exchange(unsynced_, {});
  if (std::exchange(pack_changed_, false)) names.emplace_back(kPack);
  lock.unlock();
  if (names.empty()) return;
  // With every write under way first, one commit of the filesystem's journal serves them all.
  for (const std::string& name : names)
    ::sync_file_range(open_path(join_path(directory_, name), O_RDONLY).get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  for (const std::string& name : names) {
    const Fd object = open_path(join_path(directory_, name), O_RDONLY);
    insist(object && ::fdatasync(object.get()) == 0);
  }
  sync_path(directory_);
  if (!std::exchange(own_name_synced_, true)) sync_path(std::string(parent_path(directory_)));
}

void ObjectStore::share(const std::string& pool) const {
  for (const std::string& name : list_directory(directory_)) {
    const std::string own = join_path(directory_, name);
    const std::string shared = join_path(pool, name);
    const auto status = link_status_of(own);
    if (!status || static_cast<std::uint64_t>(status->st_size) < kWorthSharing || name.size() != kNameLength) continue;
    ::mkdir(pool.c_str(), 0700);
    if (::link(own.c_str(), shared.c_str()) == 0 || errno != EEXIST) continue;
    const std::string temporary = directory_ + "/incoming";
    if (::link(shared.c_str(), temporary.c_str()) != 0) continue;
    if (file_sha256_hex(open_path(temporary, O_RDONLY).get()) == name) ::rename(temporary.c_str(), own.c_str());
    ::unlink(temporary.c_str());
  }
}

void sweep_pool(const std::string& pool) {
  for (const std::string& name : list_directory(pool)) {
    const std::string path = join_path(pool, name);
    const auto status = link_status_of(path);
    if (status && status->st_nlink == 1) ::unlink(path.c_str());
  }
}

}  // namespace cordon
