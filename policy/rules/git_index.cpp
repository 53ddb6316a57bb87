#include "policy/rules/git_index.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/byte_reader.h"
#include "base/text.h"

namespace cordon {
namespace {

using proxy::ByteReader;

constexpr std::size_t kStatusSize = 40;
constexpr std::size_t kLongName = 0xfff;
constexpr std::size_t kHasMoreFlags = 0x4000;
constexpr std::size_t kSparseDirectory = 0040000;
constexpr std::array<std::size_t, 5> kModes{0100644, 0100755, 0120000, 0160000, kSparseDirectory};
constexpr std::array<std::string_view, 8> kExtensions{"TREE", "REUC", "link", "UNTR", "FSMN", "EOIE", "IEOT", "sdir"};
constexpr const char* kMalformed = "it is not a well-formed index";

std::string git_hash(std::string_view bytes, std::size_t hash_size) {
  std::string hash(hash_size, '\0');
  EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(hash.data()), nullptr,
             hash_size == kSha1Size ? EVP_sha1() : EVP_sha256(), nullptr);
  return hash;
}

class IndexReader {
 public:
  IndexReader(std::string_view bytes, std::size_t hash_size)
      : bytes_(bytes.substr(0, bytes.size() - std::min(bytes.size(), hash_size))), hash_size_(hash_size) {}

  GitIndex read(const std::function<bool(std::string_view)>& wanted) {
    if (reader_.bytes(4) != "DIRC") return {kMalformed};
    version_ = reader_.number(4);
    const std::size_t count = reader_.number(4);
    if (version_ < 2 || version_ > 4 || reader_.overran()) return {kMalformed};
    GitIndex index;
    for (std::size_t i = 0; i < count; ++i) {
      if (!read_entry()) return {kMalformed};
      std::string_view path = entry_.path;
      if (entry_.mode == kSparseDirectory && path.ends_with('/')) path.remove_suffix(1);
      // A split index leaves out the names of the entries that replace its shared ones.
      if (!entry_.path.empty() && !stays_in_work_tree(path))
        return {"it would have git write to " + printable(path.substr(0, 200))};
      if (wanted && wanted(path)) index.entries.push_back(entry_);
    }
    if (!read_extensions(index)) return {kMalformed};
    return index;
  }

 private:
  struct Start {
    std::size_t offset;
    bool whole_name;  // it takes nothing from the name before it
  };

  std::size_t position() const { return bytes_.size() - reader_.left(); }

  // How many bytes to take off the end of the name before.
  std::size_t read_varint() {
    std::size_t byte = reader_.number(1);
    std::size_t value = byte & 127;
    while (byte > 127 && value <= PATH_MAX) {
      byte = reader_.number(1);
      value = (value + 1) << 7 | (byte & 127);
    }
    return value;
  }

  bool read_entry() {
    entry_.offset = position();
    reader_.bytes(20);
    entry_.inode = static_cast<std::uint32_t>(reader_.number(4));
    entry_.mode = static_cast<std::uint32_t>(reader_.number(4));
    reader_.bytes(12);
    entry_.id = reader_.bytes(hash_size_);
    const std::size_t flags = reader_.number(2);
    if ((flags & kHasMoreFlags) != 0) reader_.bytes(2);
    entry_.stage = static_cast<unsigned>(flags >> 12 & 3);
    const std::size_t dropped = version_ == 4 ? read_varint() : entry_.path.size();
    if (dropped > entry_.path.size()) return false;
    entry_.path.erase(entry_.path.size() - dropped);
    starts_.push_back({entry_.offset, entry_.path.empty()});
    const std::size_t length = bytes_.substr(position(), PATH_MAX).find('\0');
    entry_.path += reader_.bytes(length);
    reader_.bytes(version_ == 4 ? 1 : 8 - (position() - entry_.offset) % 8);
    return !reader_.overran() && entry_.path.size() < PATH_MAX &&
           (flags & kLongName) == std::min(entry_.path.size(), kLongName) &&
           std::ranges::count(kModes, entry_.mode) > 0;
  }

  // git's threads start to read wherever this table says, so it must name the entries that were checked.
  bool is_true_offset_table(std::string_view table) const {
    ByteReader reader(table);
    std::size_t next = 0;
    if (reader.number(4) != 1) return false;
    while (reader.left() > 0) {
      if (next >= starts_.size() || reader.number(4) != starts_[next].offset || !starts_[next].whole_name) return false;
      next += reader.number(4);
    }
    return !reader.overran() && next == starts_.size();
  }

  bool read_extensions(GitIndex& index) {
    const std::size_t first = position();
    while (reader_.left() > 0) {
      const std::string_view name = reader_.bytes(4);
      const std::string_view content = reader_.counted(4);
      if (reader_.overran() || std::ranges::count(kExtensions, name) == 0) return false;
      index.is_split = index.is_split || name == "link";
      if (name == "IEOT" && !is_true_offset_table(content)) return false;
    }
    // git looks for this one at a fixed distance from the end, whatever it lies in, and finds the others by it.
    for (const std::size_t size : {kSha1Size, hash_size_}) {
      ByteReader tail(bytes_.substr(bytes_.size() - std::min(bytes_.size(), size + 12)));
      if (tail.bytes(4) == "EOIE" && (tail.number(4) != size + 4 || tail.number(4) != first)) return false;
    }
    return true;
  }

  std::string_view bytes_;
  std::size_t hash_size_;
  ByteReader reader_{bytes_};
  std::size_t version_ = 0;
  IndexEntry entry_;
  std::vector<Start> starts_;
};

}  // namespace

GitIndex read_git_index(std::string_view bytes, std::size_t hash_size,
                        const std::function<bool(std::string_view path)>& wanted) {
  if (bytes.size() > kLargestGitIndex) return {"it is over 512 MiB"};
  return IndexReader(bytes, hash_size).read(wanted);
}

std::string staged_part(std::string_view index, const IndexEntry& entry, std::size_t hash_size) {
  constexpr std::size_t kModeAt = 24;
  const std::string_view rest = index.substr(entry.offset + kStatusSize);
  const bool has_more_flags = (ByteReader(rest.substr(hash_size)).number(2) & kHasMoreFlags) != 0;
  return std::string(index.substr(entry.offset + kModeAt, 4)).append(rest, 0, hash_size + (has_more_flags ? 4 : 2));
}

bool stays_in_work_tree(std::string_view path) {
  for (std::size_t start = 0; start <= path.size();) {
    const std::size_t end = std::min(path.find('/', start), path.size());
    const std::string_view name = path.substr(start, end - start);
    if (name.empty() || (name[0] == '.' && (name == "." || name == ".." || to_lower(name) == ".git"))) return false;
    start = end + 1;
  }
  return true;
}

void set_entry_status(std::string& index, const IndexEntry& entry, const struct stat& status) {
  const auto put = [&](std::size_t field, auto value) {
    for (std::size_t i = 0; i < 4; ++i)
      index.at(entry.offset + 4 * field + i) = static_cast<char>(static_cast<std::uint32_t>(value) >> (24 - 8 * i));
  };
  put(0, status.st_ctim.tv_sec);
  put(1, status.st_ctim.tv_nsec);
  put(2, status.st_mtim.tv_sec);
  put(3, status.st_mtim.tv_nsec);
  put(4, status.st_dev);
  put(5, status.st_ino);
  put(7, status.st_uid);
  put(8, status.st_gid);
  put(9, status.st_size);
}

void set_entry_assumed(std::string& index, const IndexEntry& entry, std::size_t hash_size, bool assumed) {
  char& flags = index.at(entry.offset + kStatusSize + hash_size);
  flags = static_cast<char>((flags & 0x7f) | (assumed ? 0x80 : 0));
}

void set_entry_id(std::string& index, const IndexEntry& entry, std::string_view id) {
  index.replace(entry.offset + kStatusSize, id.size(), id);
}

void seal_git_index(std::string& index, std::size_t hash_size) {
  index.resize(index.size() - hash_size);
  index += git_hash(index, hash_size);
}

std::string git_object_id(std::string_view type, std::string_view content, std::size_t hash_size) {
  return git_hash(std::string(type) + ' ' + std::to_string(content.size()) + '\0' + std::string(content), hash_size);
}

}  // namespace cordon
