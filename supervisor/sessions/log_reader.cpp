#include "supervisor/sessions/log_reader.h"

#include "base/file.h"

namespace cordon {

LogReader::LogReader(const SessionStore& store, const std::string& id) : path_(store.log(id)) {
  Fd newer = open_path(path_, O_RDONLY);
  file_ = open_path(store.older_log(id), O_RDONLY);
  if (!file_) file_ = std::move(newer);
}

std::string LogReader::more() {
  // Looked at first: once there is a newer segment, this one is complete.
  Fd newest = open_path(path_, O_RDONLY);
  std::string bytes = rest();
  const auto status = status_of(newest.get());
  if (!status || same_file(*status, status_of(file_.get()).value_or(FileStatus{}))) return bytes;
  file_ = std::move(newest);
  return bytes + rest();
}

std::string LogReader::rest() const {
  return read_all(file_.get(), 2 * OutputLog::kSegmentBytes).value_or("");
}

}  // namespace cordon
