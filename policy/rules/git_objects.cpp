#include "policy/rules/git_objects.h"

#include <algorithm>

#include "base/wildcard.h"

namespace cordon {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::size_t kLongestSubject = 200;

// Takes the first line off `rest` if it is this header.
std::optional<std::string_view> take_header(std::string_view& rest, std::string_view name) {
  const std::size_t end = rest.find('\n');
  if (end == kNone || !rest.starts_with(name) || rest[name.size()] != ' ') return std::nullopt;
  const std::string_view value = rest.substr(name.size() + 1, end - name.size() - 1);
  rest.remove_prefix(end + 1);
  return value;
}

// NAME <EMAIL> SECONDS ZONE
std::optional<GitIdentity> parse_identity(std::optional<std::string_view> line) {
  if (!line || std::ranges::count(*line, '<') != 1 || std::ranges::count(*line, '>') != 1) return std::nullopt;
  const std::size_t open = line->find(" <");
  const std::size_t close = line->find("> ");
  if (open == kNone || close == kNone || close < open) return std::nullopt;
  const Strings time = split(line->substr(close + 2), ' ');
  if (time.size() != 2 || !parse_unsigned(time[0]) || !wildcard_match("[+-][0-9][0-9][0-9][0-9]", time[1]))
    return std::nullopt;
  return GitIdentity{std::string(line->substr(0, open)), std::string(line->substr(open + 2, close - open - 2))};
}

std::optional<CommitOrTag> take_links(std::string_view& rest) {
  CommitOrTag commit{.target = std::string(take_header(rest, "tree").value_or(""))};
  while (const auto parent = take_header(rest, "parent")) commit.parents.emplace_back(*parent);
  if (!is_object_id(commit.target) || !std::ranges::all_of(commit.parents, is_object_id)) return std::nullopt;
  return commit;
}

}  // namespace

bool is_object_id(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) && text.find_first_not_of("0123456789abcdef") == kNone;
}

std::optional<CommitOrTag> parse_commit_links(std::string_view text) {
  return take_links(text);
}

std::optional<CommitOrTag> parse_unsigned_object(std::string_view text) {
  if (text.size() > kLargestSignedObject || text.find('\0') != kNone) return std::nullopt;
  std::optional<CommitOrTag> object;
  std::optional<GitIdentity> signer;
  if (const auto target = take_header(text, "object")) {
    if (!is_object_id(*target) || !take_header(text, "type") || !take_header(text, "tag")) return std::nullopt;
    object = {.is_tag = true, .target = std::string(*target)};
    signer = parse_identity(take_header(text, "tagger"));
  } else {
    object = take_links(text);
    if (!object || !parse_identity(take_header(text, "author"))) return std::nullopt;
    signer = parse_identity(take_header(text, "committer"));
    take_header(text, "encoding");
    while (take_header(text, "mergetag")) {
      while (take_header(text, "")) {
      }
    }
  }
  if (!signer || !text.starts_with('\n')) return std::nullopt;
  object->signer = std::move(*signer);
  object->subject = text.substr(1, std::min(text.find('\n', 1) - 1, kLongestSubject));
  return object;
}

std::optional<std::string> find_in_tree(std::string_view tree, std::string_view name, std::size_t hash_size) {
  while (true) {
    const std::size_t end = tree.find('\0');
    if (end == kNone || tree.size() - end <= hash_size) return std::nullopt;
    const std::string_view mode_and_name = tree.substr(0, end);
    if (mode_and_name.substr(mode_and_name.find(' ') + 1) == name) return to_hex(tree.substr(end + 1, hash_size));
    tree.remove_prefix(end + 1 + hash_size);
  }
}

}  // namespace cordon
