#include "audit/export/outbox.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kLargestEntry = 65536;

std::string line_of(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

// An entry that is empty or torn starts again from the first event: a repeat does no harm.
OutboxEntry::OutboxEntry(Fd file, std::string path) : file_(std::move(file)), path_(std::move(path)) {
  const Json saved = parse_object(read_all(file_.get(), kLargestEntry).value_or(""));
  cursor = {static_cast<std::uint64_t>(std::max<std::int64_t>(number_member(saved, "offset"), 0)),
            text_member(saved, "checkpoint")};
  rejected = text_member(saved, "rejected");
}

void OutboxEntry::save() const {
  const std::string text =
      line_of({{"offset", cursor.offset}, {"checkpoint", cursor.checkpoint_sha256}, {"rejected", rejected}});
  if (::ftruncate(file_.get(), 0) != 0 || ::lseek(file_.get(), 0, SEEK_SET) != 0 || !write_all(file_.get(), text))
    throw_errno("audit-unwritable", "write " + path_);
}

void OutboxEntry::remove() const {
  if (::unlink(path_.c_str()) != 0 && errno != ENOENT) throw_errno("audit-unwritable", "remove " + path_);
}

void Outbox::add(const std::string& id) const {
  make_directories(directory_);
  if (!open_path(join_path(directory_, id), O_WRONLY | O_CREAT | O_TRUNC, 0600))
    throw_errno("audit-unwritable", "queue the record in " + directory_, "make room in the state directory");
}

bool Outbox::holds(const std::string& id) const {
  return exists(join_path(directory_, id));
}

Strings Outbox::waiting() const {
  Strings ids = list_directory(directory_);
  std::erase_if(ids, [](const std::string& name) { return !is_run_id(name); });
  std::ranges::sort(ids);
  return ids;
}

std::optional<OutboxEntry> Outbox::take(const std::string& id, bool wait) const {
  const std::string path = join_path(directory_, id);
  Fd file = open_path(path, O_RDWR | O_NONBLOCK);
  if (!file || ::flock(file.get(), LOCK_EX | (wait ? 0 : LOCK_NB)) != 0 || !exists(path)) return std::nullopt;
  return OutboxEntry(std::move(file), path);
}

OutboxStatus Outbox::status() const {
  const Json saved = parse_object(try_read_file(directory_ + "/status.json", kLargestEntry).value_or(""));
  return {text_member(saved, "failure"), number_member(saved, "not_before"), number_member(saved, "given_up")};
}

void Outbox::set_status(const OutboxStatus& status) const {
  const std::string path = directory_ + "/status.json";
  if (status.failure.empty() && status.given_up == 0) {
    ::unlink(path.c_str());
  } else {
    replace_file(
        path, line_of({{"failure", status.failure}, {"not_before", status.not_before}, {"given_up", status.given_up}}));
  }
}

}  // namespace cordon
