#include "policy/review/known.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/sha256.h"
#include "policy/rules/git_index.h"
#include "policy/rules/git_objects.h"

namespace cordon {
namespace {

constexpr std::size_t kMostTips = 20000;
constexpr std::size_t kMostFormerTips = 200;
constexpr std::size_t kMostProofs = 4;
constexpr std::size_t kMostExcused = 200;  // each costs two runs of git
constexpr std::size_t kLargestTipList = std::size_t{64} << 20;

std::string digest_of(const std::string& path, const Content& content) {
  return sha256_hex(path + '\0' + std::to_string(static_cast<int>(content.kind)) + (content.executable() ? 'x' : '-') +
                    content.bytes);
}

Tips read_tips(const std::string& file) {
  const Strings lines = split(try_read_file(file, kLargestTipList).value_or(""), '\n');
  return {lines.begin(), lines.end()};
}

// Takes one answer of `git cat-file --batch` off the front. git does not check what it reads, and a sandbox can write
// objects, so the answer counts only if it hashes to `id`.
std::optional<std::string_view> take_object(std::string_view& answers, std::string_view type, const std::string& id) {
  const std::size_t end = answers.find('\n');
  const auto size = parse_unsigned(answers.substr(0, end).substr(answers.substr(0, end).rfind(' ') + 1));
  if (end == std::string_view::npos || !size || *size >= answers.size() - end - 1) return std::nullopt;
  const std::string_view object = answers.substr(end + 1, *size);
  answers.remove_prefix(end + *size + 2);
  return to_hex(git_object_id(type, object, id.size() / 2)) == id ? std::optional(object) : std::nullopt;
}

}  // namespace

Tips KnownContent::list_tips() const {
  const SubprocessResult listed = git_.run({"--git-dir", layout_.common_dir, "show-ref", "--dereference"});
  if (listed.status > 1) throw Error("git-failed", std::string(trim(listed.err)), "see `git fsck`", 1);
  Tips tips;
  for (const std::string& line : split(listed.out, '\n')) tips.insert(line.substr(0, line.find(' ')));
  return tips;
}

void KnownContent::before_repository_change(RunTrail& trail) {
  const std::lock_guard lock(mutex_);
  if (before_) return;
  Tips tips;
  try {
    tips = list_tips();
  } catch (const Error&) {
    trusted_.emplace();  // nothing is known, so every change is held
  }
  trail.keep_tips(tips);
  before_ = std::move(tips);
  trusted_tips();  // now, while the other runs that have moved these still have their trails
}

const Strings& KnownContent::trusted_tips() {
  if (trusted_) return *trusted_;
  Tips tips = before_ ? *before_ : list_tips();
  // In this order, since a run that ends moves its tips from its trail to the list.
  for (const SavedTrail& trail : saved_trails(store_)) {
    if (trail.tips) std::erase_if(tips, [&](const std::string& tip) { return !trail.tips->contains(tip); });
  }
  for (const std::string& tip : read_tips(store_.directory() + "/tips")) tips.erase(tip);
  tips.merge(read_tips(store_.directory() + "/former-tips"));
  trusted_.emplace(tips.begin(), tips.end());
  trusted_->resize(std::min(trusted_->size(), kMostTips));
  return *trusted_;
}

Tips KnownContent::disown_tips_since(const Tips& before) const {
  if (!exists(layout_.common_dir + "/HEAD")) return {};
  Tips listed = list_tips();
  const Fd lock = store_.lock();
  const std::string file = store_.directory() + "/tips";
  const Tips disowned = read_tips(file);
  Tips now = disowned;
  std::ranges::set_difference(listed, before, std::inserter(now, now.end()));
  if (now != disowned) replace_file(file, join({now.begin(), now.end()}, "\n"));
  return listed;
}

std::optional<Tips> KnownContent::tips_before() {
  const std::lock_guard lock(mutex_);
  return before_;
}

void KnownContent::finish() {
  const std::lock_guard lock(mutex_);
  if (!before_) return;
  const Tips now = disown_tips_since(*before_);
  // What the user had at a tip is still the user's after a run has committed on top of it.
  const Fd store_lock = store_.lock();
  const std::string file = store_.directory() + "/former-tips";
  Strings former = split(try_read_file(file, kLargestTipList).value_or(""), '\n');
  const Tips listed(former.begin(), former.end());
  std::ranges::copy_if(trusted_tips(), std::back_inserter(former),
                       [&](const std::string& tip) { return !now.contains(tip) && !listed.contains(tip); });
  if (former.size() == listed.size()) return;
  former.erase(former.begin(), former.end() - static_cast<std::ptrdiff_t>(std::min(former.size(), kMostFormerTips)));
  replace_file(file, join(former, "\n"));
}

bool KnownContent::tip_has(const std::string& tip, const std::string& relative, const Content& content) const {
  const Strings names = split(relative, '/');
  std::string questions = tip + "\n";
  for (auto name = names.begin(); name != names.end(); ++name)
    questions += tip + ":" + join({names.begin(), name}, "/") + "\n";
  const std::string out = git_.run({"--git-dir", layout_.common_dir, "cat-file", "--batch"}, questions).out;
  std::string_view answers = out;
  const auto commit = parse_commit_links(take_object(answers, "commit", tip).value_or(""));
  if (!commit) return false;
  const std::size_t hash_size = tip.size() / 2;
  std::string id = commit->target;
  std::string_view tree;
  for (const std::string& name : names) {
    const auto object = take_object(answers, "tree", id);
    if (!object) return false;
    tree = *object;
    const auto entry = find_in_tree(tree, name, hash_size);
    if (!entry) return content.is(Content::Kind::absent);
    id = *entry;
  }
  const char* mode = content.is(Content::Kind::symlink) ? "120000 " : content.executable() ? "100755 " : "100644 ";
  const std::string blob = git_object_id("blob", content.bytes, hash_size);
  return !content.is(Content::Kind::absent) && id == to_hex(blob) && contains(tree, mode + names.back() + '\0' + blob);
}

bool KnownContent::has(const std::string& path, const Content& content) {
  if (content.is(Content::Kind::unknown) || content.is(Content::Kind::directory)) return false;
  if (exists(store_.directory() + "/known/" + digest_of(path, content))) return true;
  if (path == layout_.toplevel || !is_within(path, layout_.toplevel) || contains(path, "\n")) return false;
  const std::string relative = path.substr(layout_.toplevel.size() + 1);
  const std::lock_guard lock(mutex_);
  try {
    const Strings& tips = trusted_tips();
    if (tips.empty()) return false;
    std::string questions;
    for (const std::string& tip : tips)
      questions.append(tip).append("^{commit}\n").append(tip).append(":").append(relative) += '\n';
    const Strings answers = split(
        git_.run({"--git-dir", layout_.common_dir, "cat-file", "--batch-check=%(objectname)"}, questions).out, '\n');
    const std::string blob = to_hex(git_object_id("blob", content.bytes, tips[0].size() / 2));
    std::size_t proofs = 0;
    for (std::size_t i = 0; i < tips.size() && 2 * i + 1 < answers.size() && proofs < kMostProofs; ++i) {
      const std::string& found = answers[2 * i + 1];
      if (answers[2 * i] != tips[i] ||
          !(content.is(Content::Kind::absent) ? found.ends_with(" missing") : found == blob))
        continue;
      if (tip_has(tips[i], relative, content)) return true;
      ++proofs;
    }
  } catch (const Error&) {
    return false;
  }
  return false;
}

void KnownContent::excuse_checkouts(const std::string& run) {
  if (!tips_before()) return;
  std::size_t asked = 0;
  for (ReviewItem item : store_.items(ReviewItem::Kind::changed)) {
    if (std::ranges::count(item.runs, run) == 0 || !item.reason.empty() || contains(item.path, "/.git/")) continue;
    std::string top(parent_path(item.path));
    while (top.size() > 1 && !exists(top + "/.git")) top = parent_path(top);
    const Content now = read_content(item.path);
    if (top.size() == 1 || !now.is(Content::Kind::file) || now.same_as(item.content)) continue;
    if (++asked > kMostExcused) return;
    if (!has(layout_.toplevel + item.path.substr(top.size()), now)) continue;
    const Fd lock = store_.lock();
    std::erase(item.runs, run);
    settle_changed(store_, std::move(item), now);
  }
}

void KnownContent::remember(const std::string& path, const Content& content) const {
  replace_file(store_.make("known") + "/" + digest_of(path, content), "");
}

}  // namespace cordon
