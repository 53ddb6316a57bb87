#pragma once

#include <memory>
#include <string>

#include "tests/support/world.h"

namespace cordon::test {

// A shell in a run that goes on, as an agent's would.
class LiveShell {
 public:
  LiveShell(const World& world, const Strings& flags) : process_(world.start(run_argv(flags, {"sh"}))) {
    (*this)("true");
  }

  // Standard error is in `out` too.
  Result operator()(const std::string& script) {
    const std::string mark = "live-shell-status ";
    process_->send("( " + script + "\n) </dev/null 2>&1; status=$?; echo; echo " + mark + "$status\n");
    Result result;
    std::string line;
    while (!(line = process_->read_line()).starts_with(mark)) result.out += line + "\n";
    result.out.pop_back();
    result.status = std::stoi(line.substr(mark.size()));
    return result;
  }

  Result end() { return process_->wait(); }

 private:
  std::unique_ptr<Process> process_;
};

// What stands between `open` and `close`, each time.
inline Strings pieces_between(const std::string& text, const std::string& open, const std::string& close) {
  Strings pieces;
  for (std::size_t at = 0; (at = text.find(open, at)) != std::string::npos;) {
    at += open.size();
    pieces.push_back(text.substr(at, text.find(close, at) - at));
  }
  return pieces;
}

// The commands that a text for the model asks the user to run.
inline Strings suggested_commands(const std::string& text) {
  return pieces_between(text, "the user can run: `", "`");
}

}  // namespace cordon::test
