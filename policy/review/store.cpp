#include "policy/review/store.h"

#include <sys/file.h>

#include <array>
#include <climits>

#include <nlohmann/json.hpp>

#include "base/base64.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/sha256.h"
#include "policy/rules/policy.h"

namespace cordon {
namespace {

using Json = nlohmann::json;
using Kind = ReviewItem::Kind;

constexpr int kVersion = 1;
constexpr std::array kFolders{"changed", "held", "hook", "hooks-path", "committed"};
// In base64, since a path need not be UTF-8.
constexpr auto kTexts = std::to_array<std::pair<const char*, std::string ReviewItem::*>>({
    {"path", &ReviewItem::path},
    {"reason", &ReviewItem::reason},
    {"work_tree", &ReviewItem::work_tree},
    {"common_dir", &ReviewItem::common_dir},
    {"git_dir", &ReviewItem::git_dir},
    {"staged", &ReviewItem::staged},
});

std::string digest(const std::string& text) {
  return sha256_hex(text).substr(0, 32);
}

const char* folder_of(Kind kind) {
  return kFolders.at(static_cast<std::size_t>(kind));
}

std::optional<ReviewItem> load(Kind kind, const std::string& file) {
  const auto text = try_read_file(file, 2 * kLargestReviewedFile);
  if (!text && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
  try {
    const Json saved = Json::parse(text.value());
    const auto bytes = [&](const char* key) { return from_base64(saved.at(key).get<std::string>()).value(); };
    ReviewItem item{.kind = kind,
                    .content = {saved.at("holds"), bytes("bytes"), saved.at("mode")},
                    .runs = saved.at("runs"),
                    .conflicted = saved.at("conflicted")};
    for (const auto& [key, member] : kTexts) item.*member = bytes(key);
    if (saved.at("version") == kVersion && item.content.kind <= Content::Kind::unknown) return item;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): reported below
  }
  throw Error("review-damaged", file + " is damaged, or is from a newer cordon",
              "remove it, and check the project by hand", 1);
}

}  // namespace

std::string_view state_name(Kind kind) {
  return kind == Kind::changed ? "changed" : kind == Kind::committed ? "staged" : "held";
}

ReviewStore::ReviewStore(const std::string& state_dir, std::string project)
    : project_(std::move(project)), directory_(root(state_dir) + "/" + digest(project_)) {}

std::vector<ReviewStore> ReviewStore::all(const std::string& state_dir) {
  std::vector<ReviewStore> stores;
  for (const std::string& name : list_directory(root(state_dir))) {
    if (auto project = try_read_file(root(state_dir) + "/" + name + "/project", PATH_MAX))
      stores.emplace_back(state_dir, std::move(*project));
  }
  return stores;
}

std::vector<ReviewStore> ReviewStore::above(const std::string& state_dir, const std::string& path) {
  std::vector<ReviewStore> stores;
  for (std::string place = path;; place = parent_path(place)) {
    if (ReviewStore store(state_dir, place); exists(store.directory_)) stores.push_back(std::move(store));
    if (place.size() <= 1) return stores;
  }
}

std::string ReviewStore::make(const std::string& name) const {
  std::string path = join_path(directory_, name);
  if (is_directory(path)) return path;
  make_directories(path);
  if (!exists(directory_ + "/project")) replace_file(directory_ + "/project", project_);
  return path;
}

Fd ReviewStore::lock() const {
  Fd handle = open_path(make("changed"), O_RDONLY | O_DIRECTORY);
  if (!handle || TEMP_FAILURE_RETRY(::flock(handle.get(), LOCK_EX)) != 0)
    throw_errno("lock-failed", "lock " + directory_);
  return handle;
}

std::string ReviewStore::file_of(Kind kind, const std::string& path) const {
  return directory_ + "/" + folder_of(kind) + "/" + digest(path) + ".json";
}

std::vector<ReviewItem> ReviewStore::items(Kind kind) const {
  std::vector<ReviewItem> found;
  const std::string folder = join_path(directory_, folder_of(kind));
  for (const std::string& name : list_directory(folder)) {
    if (auto item = name.ends_with(".json") ? load(kind, join_path(folder, name)) : std::nullopt)
      found.push_back(std::move(*item));
  }
  return found;
}

std::vector<ReviewItem> ReviewStore::items() const {
  std::vector<ReviewItem> found;
  for (const Kind kind : {Kind::changed, Kind::held, Kind::hook, Kind::hooks_path, Kind::committed})
    std::ranges::move(items(kind), std::back_inserter(found));
  return found;
}

std::optional<ReviewItem> ReviewStore::find(Kind kind, const std::string& path) const {
  return load(kind, file_of(kind, path));
}

void ReviewStore::save(const ReviewItem& item) const {
  Json saved{{"version", kVersion},       {"holds", item.content.kind}, {"bytes", to_base64(item.content.bytes)},
             {"mode", item.content.mode}, {"runs", item.runs},          {"conflicted", item.conflicted}};
  for (const auto& [key, member] : kTexts) saved[key] = to_base64(item.*member);
  make(folder_of(item.kind));
  replace_file(file_of(item.kind, item.path), saved.dump());
}

void ReviewStore::erase(Kind kind, const std::string& path) const {
  const std::string file = file_of(kind, path);
  if (::unlink(file.c_str()) != 0 && errno != ENOENT) throw_errno("file-not-written", "remove " + file);
}

std::string review_project(const std::string& workspace, const std::optional<GitLayout>& repository) {
  if (!repository) return workspace;
  const bool has_main = repository->confirmed && base_name(repository->common_dir) == ".git";
  return has_main ? std::string(parent_path(repository->common_dir)) : repository->toplevel;
}

}  // namespace cordon
