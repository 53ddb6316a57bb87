#include "cli/flags/output_choice.h"

#include <nlohmann/json.hpp>

#include "audit/encoding.h"
#include "base/file.h"
#include "base/random.h"
#include "cli/output/output.h"

namespace cordon {

void OutputChoice::define(Command& command, const std::string& extension) {
  command.option("-o,--output", "FILE", path, "Default: standard output, or on a terminal cordon-ID" + extension);
  command.flag("--json", json, "Write a file, and print its path as JSON");
}

void OutputChoice::write(const std::string& id, const std::string& extension,
                         const std::function<void(const Writer&)>& make) const {
  if (path == "-" || (!path && !json && ::isatty(STDOUT_FILENO) == 0)) return make(print);
  const std::string name = path.value_or("cordon-" + id + extension);
  const std::string temporary = name + ".tmp-" + random_hex(6);
  const Fd file = open_path(temporary, O_WRONLY | O_CREAT | O_EXCL, 0644);
  const auto check = [&](bool succeeded) {
    if (!succeeded) throw_errno("file-not-written", "write " + name);
  };
  check(static_cast<bool>(file));
  try {
    make([&](std::string_view bytes) { check(write_all(file.get(), bytes)); });
    check(::rename(temporary.c_str(), name.c_str()) == 0);
  } catch (const Error&) {
    ::unlink(temporary.c_str());
    throw;
  }
  json ? print_json({{"id", id}, {"path", bytes_to_json(name)}})
       : print_stderr("cordon: wrote " + printable(name) + "\n");
}

}  // namespace cordon
