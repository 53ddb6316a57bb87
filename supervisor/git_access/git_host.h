#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "policy/rules/git_access.h"
#include "policy/rules/git_remote.h"
#include "supervisor/request.h"

namespace cordon {

// The user's git settings, and the programs that they name. Thread-safe.
class GitHost {
 public:
  explicit GitHost(Session& its_session);

  std::shared_ptr<const GitAccess> access() const;
  // Reads git's config again, for what the user has accepted since.
  void reload();

  // A program by its name or path, with no terminal. Throws Error if it is missing, or a sandbox could change it.
  Subprocess program(const std::string& name, const Strings& arguments) const;
  // The same for a command line of the user's, which a shell reads.
  Subprocess shell(const std::string& command, const Strings& arguments) const;
  // Whether a sandbox could change what an absolute path leads to.
  bool is_writable(const std::string& path) const;
  // Throws Error if a word of the command is a path that a sandbox can write.
  void require_unwritable(const std::string& command) const;

  void record_push(const std::string& url, const PushRequest& push) const;
  // Records the refusal, and throws it as an Error.
  [[noreturn]] void refuse(const Request& request, const Denial& denial) const;

  Session& session;

 private:
  Environment environment() const;

  mutable std::mutex mutex_;
  std::shared_ptr<const GitAccess> access_;
};

// What a shim takes for the end of its program.
Strings done_fields(const SubprocessResult& result);

// Lines of a git config file.
std::string config_line(std::string_view section, std::string_view subsection, std::string_view key,
                        std::string_view value);

}  // namespace cordon
