#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "rollback/entry.h"

namespace cordon {

inline constexpr int kJournalVersion = 2;

struct LinePlace {
  std::uint64_t offset = 0;
  std::uint32_t length = 0;
};

// A file of JSON objects, one a line. Each ends in a checksum, which from version 2 on covers the one before it.
class JournalFile {
 public:
  using Visitor = std::function<void(std::string_view type, std::string_view line, LinePlace place)>;

  JournalFile(Fd file, std::string path) : file_(std::move(file)), path_(std::move(path)) {}

  int fd() const { return file_.get(); }
  int version() const { return version_; }
  std::uint64_t length() const { return length_; }
  // The file system kept the file's length, but not all of its content.
  bool ends_in_zeros() const { return ends_in_zeros_; }

  // Checks and visits the lines that it has not seen yet. An unfinished last line allowed no change. Throws Error.
  void read_on(const Visitor& visit);
  // Visits again those that start from `begin` and before `end`. Throws Error.
  void reread(std::uint64_t begin, std::uint64_t end, const Visitor& visit) const;

  // `unclosed` is an object without its last brace. These throw SystemFailure.
  LinePlace append(std::string_view unclosed);
  std::string line_at(LinePlace place) const;
  // For what has happened already: if it cannot be written now, it goes before the next line.
  void append_or_postpone(std::string_view unclosed);

 private:
  std::string sum_of(std::string_view unclosed) const;
  LinePlace write(std::string_view unclosed);

  Fd file_;
  std::string path_;
  int version_ = kJournalVersion;
  std::uint64_t length_ = 0;
  std::uint64_t lines_ = 0;
  std::string last_sum_;
  Strings postponed_;
  bool has_remnant_ = false;
  bool ends_in_zeros_ = false;
};

// A `before` line: what lay at `path` just before a change. `by_others` if the run had not left it so.
std::string before_line(const std::string& path, const FileState& state, bool by_others);
std::string path_in_line(std::string_view line);
bool is_by_others(std::string_view line);
// From a `before` line, or from a `save` line of version 1.
FileState state_in_line(std::string_view line);

}  // namespace cordon
