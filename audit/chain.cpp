#include "audit/chain.h"

#include <unistd.h>

#include <charconv>
#include <cstring>

#include "audit/disk.h"
#include "audit/encoding.h"
#include "base/error.h"

namespace cordon {
namespace {

constexpr std::string_view kLineStart = R"({"seq":)";
constexpr std::size_t kLinkBytes = 8;

std::optional<std::uint64_t> number_of_line(std::string_view line) {
  std::uint64_t number = 0;
  if (!line.starts_with(kLineStart)) return std::nullopt;
  if (std::from_chars(line.data() + kLineStart.size(), line.data() + line.size(), number).ec != std::errc()) {
    return std::nullopt;
  }
  return number;
}

// Runs for every line that is verified, so it builds no string.
bool links_to(std::string_view line, const Hash& previous) {
  constexpr std::size_t kTail = 2 * kLinkBytes + 2;
  if (line.size() < kTail) return false;
  const char* digits = "0123456789abcdef";
  const char* link = line.data() + line.size() - kTail;
  const auto* bytes = reinterpret_cast<const unsigned char*>(previous.data());
  for (std::size_t i = 0; i < kLinkBytes; ++i) {
    if (link[2 * i] != digits[bytes[i] >> 4U] || link[2 * i + 1] != digits[bytes[i] & 15U]) return false;
  }
  return true;
}

// A busy run writes dozens of lines in one millisecond.
const std::string& time_now() {
  thread_local std::chrono::system_clock::time_point shown;
  thread_local std::string text;
  const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  if (text.empty() || now != shown) text = format_time(shown = now);
  return text;
}

}  // namespace

LineReader::LineReader(int fd, std::uint64_t offset) : fd_(fd), read_to_(offset), buffer_(65536, '\0') {}

std::optional<std::string_view> LineReader::next() {
  std::size_t searched = 0;
  do {
    const std::string_view unread = rest();
    if (const std::size_t length = unread.find('\n', searched); length != std::string_view::npos) {
      begin_ += length + 1;
      return unread.substr(0, length);
    }
    searched = unread.size();
  } while (fill());
  return std::nullopt;
}

bool LineReader::fill() {
  if (fd_ < 0) return false;
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  end_ -= begin_;
  begin_ = 0;
  if (end_ >= kLongestLine) {
    throw Error("line-too-long", "a line is longer than " + counted(kLongestLine, "byte"), "the file is damaged");
  }
  if (end_ == buffer_.size()) buffer_.resize(2 * end_);
  ssize_t got = 0;
  do {
    got = ::pread(fd_, buffer_.data() + end_, buffer_.size() - end_, static_cast<off_t>(read_to_));
  } while (got < 0 && errno == EINTR);
  if (got < 0) throw_errno("file-unreadable", "read a log", "check that it is a regular file");
  end_ += static_cast<std::size_t>(got);
  read_to_ += static_cast<std::uint64_t>(got);
  return got > 0;
}

std::string Chain::next_line(const Event& event, std::string_view salt) const {
  constexpr std::size_t kUsualLength = 512;
  std::string line;
  line.reserve(kUsualLength);
  line.append(kLineStart).append(std::to_string(tree.size())).append(R"(,"time":")").append(time_now());
  event.append_members(line += "\",");
  if (!salt.empty()) {
    append_hex(line += R"(,"salt":")", salt);
    line += '"';
  }
  append_hex(line += R"(,"prev":")", {last.data(), kLinkBytes});
  line += "\"}\n";
  return line;
}

void Chain::append(std::string_view line_without_newline) {
  last = leaf_hash(line_without_newline);
  tree.append(last);
}

std::optional<ChainBreak> check_link(const Chain& chain, std::string_view line) {
  const std::uint64_t index = chain.tree.size();
  const auto number = number_of_line(line);
  const bool linked = links_to(line, chain.last);
  if (number == index && linked) return std::nullopt;
  if (number == index && index > 0) return ChainBreak{index - 1, "was edited, or the next one's link to it was"};
  if (!number || linked || number == index) return ChainBreak{index, "was edited or inserted"};
  if (*number > index) return ChainBreak{index, "was removed or moved"};
  if (*number + 1 == index) return ChainBreak{*number, "is there twice: one was inserted"};
  return ChainBreak{index, "was inserted or moved"};
}

ChainScan scan_chain(int fd, std::uint64_t offset,
                     const std::function<void(const Chain&, std::string_view line)>& visit) {
  ChainScan scan;
  LineReader reader(fd, offset);
  try {
    while (const auto line = reader.next()) {
      if (!scan.first_break) scan.first_break = check_link(scan.chain, *line);
      scan.chain.append(*line);
      visit(scan.chain, *line);
    }
  } catch (const Error& error) {
    if (is_read_error(error)) throw;
    if (!scan.first_break) scan.first_break = {scan.chain.tree.size(), "is too long"};
  }
  if (!reader.rest().empty()) scan.torn_sha256 = sha256_hex(reader.rest());
  return scan;
}

std::string_view type_of_line(std::string_view line) {
  constexpr std::string_view kKey = R"("type":")";
  const std::size_t at = line.find(kKey);
  if (at == std::string_view::npos) return {};
  line.remove_prefix(at + kKey.size());
  return line.substr(0, line.find('"'));
}

}  // namespace cordon
