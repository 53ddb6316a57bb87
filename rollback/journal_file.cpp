#include "rollback/journal_file.h"

#include <charconv>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/chain.h"
#include "audit/encoding.h"
#include "base/error.h"

namespace cordon {
namespace {

constexpr std::string_view kSumKey = R"(,"sum":")";
constexpr std::string_view kStateKey = R"(,"state":")";
constexpr std::string_view kByOthers = R"(,"by_others":true)";
constexpr std::size_t kSumDigits = 8;
constexpr std::size_t kSumLength = kSumKey.size() + kSumDigits + 2;

// The words of a `state`, each followed by a space. A state is read several times, so it is not spelled out in JSON.
class Words {
 public:
  explicit Words(std::string_view text) : rest_(text) {}

  bool empty() const { return rest_.empty(); }
  std::string_view word() {
    const std::string_view first = rest_.substr(0, rest_.find(' '));
    rest_.remove_prefix(std::min(first.size() + 1, rest_.size()));
    return first;
  }
  std::string bytes() { return from_hex(word()).value_or(""); }
  template <typename Number>
  void read(Number& number) {
    const std::string_view digits = word();
    std::from_chars(digits.data(), digits.data() + digits.size(), number);
  }

 private:
  std::string_view rest_;
};

FileState state_in_version_1(const nlohmann::ordered_json& json) {
  FileState state{.mode = static_cast<mode_t>(number_member(json, "mode")),
                  .uid = static_cast<uid_t>(number_member(json, "uid")),
                  .gid = static_cast<gid_t>(number_member(json, "gid")),
                  .size = static_cast<std::uint64_t>(number_member(json, "size")),
                  .links = static_cast<std::uint64_t>(number_member(json, "links")),
                  .modified = {number_member(json, "mtime"), number_member(json, "mtime_ns")},
                  .inode = text_member(json, "inode"),
                  .target = text_member(json, "target"),
                  .content = text_member(json, "content"),
                  .only_as_parent = flag_member(json, "only_as_parent")};
  const Strings xattrs = list_member(json, "xattrs");
  for (std::size_t i = 0; i + 1 < xattrs.size(); i += 2) state.xattrs[xattrs[i]] = xattrs[i + 1];
  return state;
}

}  // namespace

std::string before_line(const std::string& path, const FileState& state, bool by_others) {
  std::string line = R"({"type":"before","path":)";
  append_quoted(line, path);
  if (by_others) line += kByOthers;
  line += kStateKey;
  if (state.exists()) {
    line += fmt::format("{} {} {} {} {} {} {} {} {:d} {} {} {} ", state.mode, state.uid, state.gid, state.size,
                        state.links, state.modified.seconds, state.modified.nanoseconds, state.changed.total(),
                        state.only_as_parent, state.inode, state.content, to_hex(state.target));
  }
  for (const auto& [name, value] : state.xattrs) line += to_hex(name) + " " + to_hex(value) + " ";
  return line += '"';
}

std::string path_in_line(std::string_view line) {
  constexpr std::string_view kPlainStart = R"({"type":"before","path":")";
  const std::string_view rest = line.starts_with(kPlainStart) ? line.substr(kPlainStart.size()) : "\\";
  const std::string_view path = rest.substr(0, rest.find('"'));
  return contains(path, "\\") ? text_member(parse_object(line), "path") : std::string(path);
}

bool is_by_others(std::string_view line) {
  return contains(line, kByOthers);
}

FileState state_in_line(std::string_view line) {
  const std::size_t at = line.rfind(kStateKey);
  if (at == std::string_view::npos) return state_in_version_1(parse_object(line));
  line.remove_prefix(at + kStateKey.size());
  Words words(line.substr(0, line.find('"')));
  FileState state;
  std::int64_t changed = 0;
  words.read(state.mode);
  words.read(state.uid);
  words.read(state.gid);
  words.read(state.size);
  words.read(state.links);
  words.read(state.modified.seconds);
  words.read(state.modified.nanoseconds);
  words.read(changed);
  state.changed = FileTime::of(changed);
  state.only_as_parent = words.word() == "1";
  state.inode = words.word();
  state.content = words.word();
  state.target = words.bytes();
  while (!words.empty()) {
    const std::string name = words.bytes();
    state.xattrs[name] = words.bytes();
  }
  return state;
}

std::string JournalFile::sum_of(std::string_view unclosed) const {
  const Hash hash = Sha256().add(version_ == 1 ? "" : std::string_view(last_sum_)).add(unclosed).finish();
  return to_hex({hash.data(), kSumDigits / 2});
}

void JournalFile::read_on(const Visitor& visit) {
  LineReader reader(file_.get(), length_);
  while (const auto line = reader.next()) {
    ends_in_zeros_ = line->find('\0') != std::string_view::npos;
    if (ends_in_zeros_) break;
    const std::string_view unclosed = line->substr(0, line->size() - std::min(line->size(), kSumLength));
    std::string sum = sum_of(unclosed);
    if (line->substr(unclosed.size()) != std::string(kSumKey) + sum + "\"}") {
      throw Error("rollback-damaged", fmt::format("line {} of {} is damaged", lines_ + 1, path_),
                  "the old contents are still in objects/ beside it, named as its other lines say", 1);
    }
    if (++lines_ == 1) version_ = static_cast<int>(number_member(parse_object(*line), "version"));
    if (version_ < 1 || version_ > kJournalVersion)
      throw Error("rollback-version", path_ + " was written by a newer cordon", "use that version", 1);
    last_sum_ = std::move(sum);
    const LinePlace place{length_, static_cast<std::uint32_t>(line->size())};
    length_ = reader.offset();
    visit(type_of_line(*line), *line, place);
  }
  ends_in_zeros_ = ends_in_zeros_ || reader.rest().find('\0') != std::string_view::npos;
  has_remnant_ = ends_in_zeros_ || !reader.rest().empty();
}

void JournalFile::reread(std::uint64_t begin, std::uint64_t end, const Visitor& visit) const {
  LineReader reader(file_.get(), begin);
  for (std::uint64_t at = begin; at < std::min(end, length_); at = reader.offset()) {
    const auto line = reader.next();
    if (!line) throw Error("rollback-damaged", path_ + " was cut short while it was read", "try again", 1);
    visit(type_of_line(*line), *line, {at, static_cast<std::uint32_t>(line->size())});
  }
}

LinePlace JournalFile::write(std::string_view unclosed) {
  if (has_remnant_) insist(::ftruncate(file_.get(), static_cast<off_t>(length_)) == 0);
  has_remnant_ = true;
  std::string sum = sum_of(unclosed);
  const std::string text = std::string(unclosed).append(kSumKey).append(sum).append("\"}\n");
  if (text.size() > kLongestLine) throw SystemFailure{EFBIG};
  for (std::size_t done = 0; done < text.size();) {
    const ssize_t written =
        ::pwrite(file_.get(), text.data() + done, text.size() - done, static_cast<off_t>(length_ + done));
    insist(written > 0 || errno == EINTR);
    done += static_cast<std::size_t>(std::max<ssize_t>(written, 0));
  }
  has_remnant_ = false;
  last_sum_ = std::move(sum);
  ++lines_;
  return {std::exchange(length_, length_ + text.size()), static_cast<std::uint32_t>(text.size() - 1)};
}

LinePlace JournalFile::append(std::string_view unclosed) {
  for (; !postponed_.empty(); postponed_.erase(postponed_.begin())) write(postponed_.front());
  return write(unclosed);
}

void JournalFile::append_or_postpone(std::string_view unclosed) {
  try {
    append(unclosed);
  } catch (const SystemFailure&) {
    postponed_.emplace_back(unclosed);
  }
}

std::string JournalFile::line_at(LinePlace place) const {
  std::string line(place.length, '\0');
  errno = 0;
  insist(::pread(file_.get(), line.data(), line.size(), static_cast<off_t>(place.offset)) == std::ssize(line));
  return line;
}

}  // namespace cordon
