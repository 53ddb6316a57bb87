#include "rollback/diff.h"

#include <algorithm>
#include <span>

#include <fmt/format.h>

namespace cordon {
namespace {

using Lines = std::span<const std::string_view>;

constexpr std::size_t kContext = 3;
constexpr std::ptrdiff_t kMostEdits = 1000;

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(lines.back().size());
  }
  return lines;
}

// Myers's search. A round holds, for each diagonal k = x - y, the furthest x that so many edits reach.
class Round {
 public:
  std::ptrdiff_t& operator[](std::ptrdiff_t k) { return furthest_[static_cast<std::size_t>(k + edits_ + 1)]; }
  explicit Round(std::ptrdiff_t edits) : edits_(edits), furthest_(static_cast<std::size_t>(2 * edits + 3)) {}

  // Whether diagonal `k` of the next round is best reached by an insertion.
  bool inserts(std::ptrdiff_t k) { return k == -edits_ - 1 || (k != edits_ + 1 && (*this)[k - 1] < (*this)[k + 1]); }

 private:
  std::ptrdiff_t edits_;
  std::vector<std::ptrdiff_t> furthest_;
};

std::string trace_back(std::vector<Round>& rounds, std::ptrdiff_t x, std::ptrdiff_t k) {
  std::string script;
  for (rounds.pop_back(); !rounds.empty(); rounds.pop_back()) {
    const bool inserted = rounds.back().inserts(k);
    k += inserted ? 1 : -1;
    const std::ptrdiff_t earlier = rounds.back()[k];
    script.append(static_cast<std::size_t>(x - earlier - (inserted ? 0 : 1)), ' ') += inserted ? '+' : '-';
    x = earlier;
  }
  script.append(static_cast<std::size_t>(x), ' ');
  std::ranges::reverse(script);
  return script;
}

// One of ' ', '-' and '+' for each line.
std::string edit_script(Lines a, Lines b) {
  std::vector<Round> rounds;
  for (std::ptrdiff_t edits = 0; edits <= kMostEdits; ++edits) {
    rounds.emplace_back(edits);
    for (std::ptrdiff_t k = -edits; k <= edits; k += 2) {
      std::ptrdiff_t x = 0;
      if (edits > 0) {
        Round& last = rounds[rounds.size() - 2];
        x = last.inserts(k) ? last[k + 1] : last[k - 1] + 1;
      }
      while (x < std::ssize(a) && x - k < std::ssize(b) &&
             a[static_cast<std::size_t>(x)] == b[static_cast<std::size_t>(x - k)]) {
        ++x;
      }
      rounds.back()[k] = x;
      if (x == std::ssize(a) && x - k == std::ssize(b)) return trace_back(rounds, x, k);
    }
  }
  return std::string(a.size(), '-') + std::string(b.size(), '+');
}

std::string script_for(Lines a, Lines b) {
  const auto head = static_cast<std::size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  a = a.subspan(head);
  b = b.subspan(head);
  const auto tail =
      static_cast<std::size_t>(std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin());
  return std::string(head, ' ') + edit_script(a.first(a.size() - tail), b.first(b.size() - tail)) +
         std::string(tail, ' ');
}

std::string range_of(std::size_t first, std::size_t count) {
  return count == 1 ? std::to_string(first + 1) : fmt::format("{},{}", count == 0 ? first : first + 1, count);
}

}  // namespace

Strings unified_diff(std::string_view before, std::string_view after) {
  const auto a = lines_of(before);
  const auto b = lines_of(after);
  const std::string script = script_for(a, b);
  Strings output;
  std::size_t at = 0;
  std::size_t in_a = 0;
  std::size_t in_b = 0;
  for (std::size_t edit = 0; (edit = script.find_first_not_of(' ', at)) != std::string::npos;) {
    const std::size_t skipped = std::max(edit - at, kContext) - kContext;
    const std::size_t first_a = in_a += skipped;
    const std::size_t first_b = in_b += skipped;
    const std::size_t gap = script.find(std::string(2 * kContext + 1, ' '), edit);
    const std::size_t end = std::min(script.find_last_not_of(' ', gap) + 1 + kContext, script.size());
    const std::size_t header = output.size();
    output.emplace_back();
    for (at += skipped; at < end; ++at) {
      const std::string_view line = script[at] == '+' ? b[in_b] : a[in_a];
      in_a += script[at] == '+' ? 0 : 1;
      in_b += script[at] == '-' ? 0 : 1;
      output.push_back(script[at] + std::string(line.substr(0, line.find('\n'))));
      if (!line.ends_with('\n')) output.emplace_back("\\ No newline at end of file");
    }
    output[header] = fmt::format("@@ -{} +{} @@", range_of(first_a, in_a - first_a), range_of(first_b, in_b - first_b));
  }
  return output;
}

}  // namespace cordon
