#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "base/fd.h"
#include "base/text.h"

namespace cordon {

// The old contents that one run has saved. A content's name is a SHA-256, and says where it lies:
//   HASH          in the file of that name
//   HASH@OFFSET   in `pack`, with the other small ones, so that one sync serves them all
//   HASH+         in pieces, which the file HASH lists. A file that has grown shares its earlier pieces.
// Thread-safe. These throw SystemFailure, with EBADMSG if a content is missing or no longer matches its name.
class ObjectStore {
 public:
  explicit ObjectStore(std::string directory) : directory_(std::move(directory)) {}

  // The first `size` bytes of a file. Returns their name.
  std::string save(int file, std::uint64_t size);
  void verify(const std::string& name, std::uint64_t size) const;
  std::string read(const std::string& name, std::uint64_t size) const;
  // Into an empty file. Shares blocks where the filesystem can, and keeps holes.
  void copy_to(const std::string& name, std::uint64_t size, int file) const;

  // Brings all that has been saved to the disk.
  void sync();
  // Shares the larger objects with other runs, by hard links in `pool`. Never throws.
  void share(const std::string& pool) const;

 private:
  using PartVisitor = std::function<void(int object, std::uint64_t offset, std::uint64_t length)>;

  Fd create(const std::string& name, int flags);
  std::string save_packed(int file, std::uint64_t size);
  std::string save_loose(const std::string& name, std::uint64_t size, const std::function<std::string(int copy)>& fill);
  std::string save_range(int file, std::uint64_t offset, std::uint64_t length);
  void visit_verified(const std::string& name, std::uint64_t size, const PartVisitor& visit) const;

  std::string directory_;
  std::mutex mutex_;
  Fd pack_;
  std::map<std::string, std::uint64_t> packed_;  // offsets of the latest ones
  bool pack_changed_ = false;
  bool own_name_synced_ = false;
  Strings unsynced_;
};

// Whether a file of `size` bytes holds the content with this name.
bool has_content(int file, std::uint64_t size, const std::string& name);
bool is_same_content(std::string_view name, std::string_view other);

// Into an empty file. Shares blocks where the filesystem can, and keeps holes.
void copy_content(int from, int to);

// Removes what no run links to any more.
void sweep_pool(const std::string& pool);

}  // namespace cordon
