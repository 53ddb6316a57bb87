#include "policy/rules/verdict.h"

#include <array>

#include "base/text.h"

namespace cordon {

std::string Fix::text() const {
  constexpr std::array kFlags{"",
                              "--read",
                              "--read-file",
                              "--allow",
                              "--allow-file",
                              "--write",
                              "--write-file",
                              "--bypass-protection",
                              "--mode",
                              "--allow-unix-socket",
                              "--allow-net",
                              "--allow-domain",
                              "--allow-endpoint",
                              "--open-port",
                              "--listen-port",
                              "--git-push",
                              "--env",
                              "--scratch",
                              "--allow-command"};
  static_assert(kFlags.size() == static_cast<std::size_t>(allow_command) + 1);
  return kFlags.at(static_cast<std::size_t>(flag)) + (value.empty() ? "" : " " + shell_word(value));
}

}  // namespace cordon
