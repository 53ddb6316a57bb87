#include "cli/commands/setup_block.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/sha256.h"

namespace cordon {
namespace {

constexpr std::string_view kBegin = "# >>> cordon setup";
constexpr std::string_view kEnd = "# <<< cordon setup";
// What else was done to make room for the block. Its first line says so, since dotfiles travel without cordon's state.
constexpr std::string_view kMadeFile = ", new file";
constexpr std::string_view kEndedLine = ", newline added";

// No argument leads out of the sandbox: to some agents `update` is only a prompt.
constexpr std::string_view kUpdateHint = "an agent cannot replace its own program in the sandbox; to update it, run:";
constexpr std::string_view kOwnHint = "is your own alias or function, so it may start outside the sandbox";

// Functions, so that an alias which only adds arguments still applies.
constexpr std::string_view kBourne = R"sh(__cordon_run() {{
  if [ -n "${{CORDON_SANDBOX-}}" ]; then command "$@"; return; fi
  case ${{2-}} in update | upgrade) echo "cordon: {update} command $*" >&2 ;; esac
  command {program} run -- "$@"
}}
for __cordon_name in {agents}; do
  if typeset -f "$__cordon_name" >/dev/null; then
    __cordon_now=$(typeset -f "$__cordon_name")
  else
    __cordon_now=__cordon_run
    eval "function $__cordon_name {{ __cordon_run $__cordon_name \"\$@\"; }}"
  fi
  if alias "$__cordon_name" >/dev/null 2>&1; then
    case $(alias "$__cordon_name") in *"$__cordon_name='$__cordon_name "*) ;; *) __cordon_now=$(alias "$__cordon_name") ;; esac
  fi
  case $__cordon_now in *cordon_run* | *"cordon run"*) ;; *) echo "cordon: $__cordon_name {own}" >&2 ;; esac
done
unset __cordon_name __cordon_now
)sh";

constexpr std::string_view kFish = R"sh(function __cordon_run
    if test -n "$CORDON_SANDBOX"
        command $argv
        return
    end
    contains -- "$argv[2]" update upgrade; and echo "cordon: {update} command $argv" >&2
    command {program} run -- $argv
end
for __cordon_name in {agents}
    if not functions -q $__cordon_name
        eval "function $__cordon_name; __cordon_run $__cordon_name \$argv; end"
    else if status is-interactive; and not functions $__cordon_name | string match -qr 'cordon[_ ]run'
        echo "cordon: $__cordon_name {own}" >&2
    end
end
set -e __cordon_name
)sh";

// An editor may have changed the line endings since.
std::string checksum(std::string code) {
  std::erase(code, '\r');
  return sha256_hex(code).substr(0, 8);
}

struct Block {
  std::size_t begin;
  std::size_t end;
  std::string_view note;
};

std::size_t find_line(const std::string& text, std::string_view start, std::size_t from) {
  std::size_t at = text.find(start, from);
  while (at != std::string::npos && at != 0 && text[at - 1] != '\n') at = text.find(start, at + 1);
  return at;
}

std::size_t next_line(const std::string& text, std::size_t from) {
  const std::size_t at = text.find('\n', from);
  return at == std::string::npos ? text.size() : at + 1;
}

std::optional<Block> find_block(const std::string& text) {
  const std::size_t begin = find_line(text, kBegin, 0);
  const std::size_t last = find_line(text, kEnd, 0);
  if (begin == std::string::npos && last == std::string::npos) return std::nullopt;
  if (begin < last && last != std::string::npos && find_line(text, kBegin, begin + 1) == std::string::npos) {
    const std::size_t code = next_line(text, begin);
    const std::size_t end = next_line(text, last);
    const std::string_view first = std::string_view(text).substr(begin, code - begin);
    if (trim(text.substr(last, end - last)) == fmt::format("{} {}", kEnd, checksum(text.substr(code, last - code))))
      return Block{begin, end, contains(first, kMadeFile) ? kMadeFile : contains(first, kEndedLine) ? kEndedLine : ""};
  }
  throw Error("setup-edited", "cordon's lines in it have been edited",
              fmt::format("keep what is yours, and delete the rest from `{}` to `{}`", kBegin, kEnd));
}

std::string block_text(const std::string& code, std::string_view note) {
  return fmt::format("{}{} (`cordon setup --undo` takes this out)\n{}{} {}\n", kBegin, note, code, kEnd,
                     checksum(code));
}

}  // namespace

std::string agent_functions(const std::string& shell, const std::string& program, const Strings& agents) {
  // Without these, single quotes mean the same in all three shells.
  if (program != printable(program) || program.find_first_of("'\\") != std::string::npos)
    throw Error("usage", "cordon's own path has a quote, backslash or control character", "put cordon on your PATH");
  return fmt::format(fmt::runtime(shell == "fish" ? kFish : kBourne), fmt::arg("program", shell_word(program)),
                     fmt::arg("agents", join(agents, " ")), fmt::arg("update", kUpdateHint), fmt::arg("own", kOwnHint));
}

std::string with_setup_block(const StartupText& text, const std::string& code) {
  if (!text) return block_text(code, kMadeFile);
  if (text->find('\0') != std::string::npos)
    throw Error("setup-not-text", "it holds NUL bytes, as UTF-16 does", "save it as UTF-8");
  if (const auto block = find_block(*text))
    return text->substr(0, block->begin) + block_text(code, block->note) + text->substr(block->end);
  if (text->empty() || text->ends_with('\n')) return *text + block_text(code, "");
  return *text + "\n" + block_text(code, kEndedLine);
}

Strings agents_in_setup_block(const StartupText& text) {
  constexpr std::string_view kLoop = "for __cordon_name in ";
  const auto block = text ? find_block(*text) : std::nullopt;
  if (!text || !block) return {};
  const std::size_t loop = find_line(*text, kLoop, block->begin);
  if (loop >= block->end) return {};
  const std::size_t first = loop + kLoop.size();
  return split(text->substr(first, text->find_first_of(";\r\n", first) - first), ' ');
}

StartupText without_setup_block(const StartupText& text) {
  const auto block = text ? find_block(*text) : std::nullopt;
  if (!text || !block) return text;
  std::string rest = text->substr(0, block->begin) + text->substr(block->end);
  if (block->note == kMadeFile && rest.empty()) return std::nullopt;
  if (block->note == kEndedLine && block->end == text->size() && !rest.empty()) rest.pop_back();
  return rest;
}

}  // namespace cordon
