#include <fmt/format.h>

#include <algorithm>

#include "policy/rules/guarantees.h"
#include "tests/support/world.h"

namespace cordon::test {
namespace {

std::string page(const std::string& name) {
  return read_file(source_path(name), 1 << 20);
}

// The text between each `open` and the `close` after it.
Strings between(const std::string& text, const std::string& open, const std::string& close) {
  Strings found;
  for (std::size_t at = text.find(open); at != std::string::npos; at = text.find(open, at + close.size())) {
    const std::size_t start = at + open.size();
    at = text.find(close, start);
    if (at == std::string::npos) break;
    found.push_back(text.substr(start, at - start));
  }
  return found;
}

Strings all_pages() {
  Strings names{"README.md"};
  for (const std::string& name : list_directory(source_path("docs"))) {
    if (name.ends_with(".md")) names.push_back("docs/" + name);
  }
  return names;
}

// As GitHub derives them from the headings.
Strings anchors_of(const std::string& text) {
  Strings anchors;
  for (const std::string& line : split(text, '\n')) {
    if (!line.starts_with('#')) continue;
    std::string anchor = to_lower(line.substr(line.find(' ') + 1));
    std::ranges::replace(anchor, ' ', '-');
    std::erase_if(anchor, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '_'; });
    anchors.push_back(anchor);
  }
  return anchors;
}

// Follows `words` down the subcommands, and looks for each flag in the help of the last.
void check_usage(const World& world, const Strings& words) {
  Strings command{"--help"};
  std::string help = world.cordon(command).out;
  for (const std::string& word : words) {
    if (word == "--" || word == "|" || word == "#" || word == "&&") break;
    CAPTURE(word);
    if (word.starts_with("--")) {
      const std::string flag = word.substr(0, word.find('='));
      CHECK((contains(help, flag + " ") || contains(help, flag + ",") || contains(help, flag + "\n")));
    } else if (contains(help, "SUBCOMMAND")) {
      REQUIRE(contains(help, "\n  " + word + " "));
      command.insert(command.end() - 1, word);
      help = world.cordon(command).out;
    }
  }
}

}  // namespace

TEST_CASE("the commands in the docs run", "[user-only]") {
  need_program("make");
  int pages_run = 0;
  for (const std::string& name : all_pages()) {
    INFO(name);
    // A script under another label would never be run.
    for (const char* label : {"```bash", "```shell", "```zsh", "```sh "}) CHECK_LACKS(page(name), label);
    const Strings scripts = between(page(name), "```sh\n", "\n```");
    if (scripts.empty()) continue;
    const World world;
    world.init_git();
    const Result result = world.execute({"sh", "-ec", join(scripts, "\n") + "\necho; echo reached the end"});
    CHECK_STATUS(result, 0);
    CHECK(result.out.ends_with("reached the end\n"));
    ++pages_run;
  }
  CHECK(pages_run >= 11);
}

// These need an agent, a terminal or a network, so they are not run.
TEST_CASE("the transcripts in the docs use commands and flags that exist", "[user-only]") {
  const World world;
  int checked = 0;
  for (const std::string& name : all_pages()) {
    for (const std::string& transcript : between(page(name), "```console", "```")) {
      for (const std::string& line : split(transcript, '\n')) {
        if (!line.starts_with("$ cordon ")) continue;
        CAPTURE(name, line);
        check_usage(world, split(line.substr(9), ' '));
        ++checked;
      }
    }
  }
  CHECK(checked >= 10);
}

TEST_CASE("every link between the pages leads somewhere", "[user-only]") {
  for (const std::string& name : all_pages()) {
    if (name != "README.md") CHECK_HAS(page("README.md"), "(" + name + ")");
    for (const std::string& link : between(page(name), "](", ")")) {
      if (contains(link, "://") || !(link.starts_with('#') || contains(link, ".md"))) continue;
      const std::size_t mark = link.find('#');
      const std::string target = mark == 0 ? name : (name == "README.md" ? "" : "docs/") + link.substr(0, mark);
      CAPTURE(name, link);
      REQUIRE(exists(source_path(target)));
      if (mark != std::string::npos) CHECK(std::ranges::count(anchors_of(page(target)), link.substr(mark + 1)) == 1);
    }
  }
}

TEST_CASE("the profiles in the docs are valid", "[user-only]") {
  const World world;
  for (const std::string& name : all_pages()) {
    for (const std::string& example : between(page(name), "```json\n", "\n```")) {
      if (example.starts_with(R"({"version")")) continue;  // a stored file or a message
      CAPTURE(name, example);
      CHECK_STATUS(world.cordon({"profile", "validate", world.write("example.json", example)}), 0);
    }
  }
}

TEST_CASE("the docs' guarantees and modes are the code's, and name tests that exist", "[user-only]") {
  const World world;
  const std::string tests =
      world.execute({"/proc/" + std::to_string(::getpid()) + "/exe", "--list-tests", "[guarantee]"}).out;
  const auto squeezed = [](std::string text) {
    std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
    return text;
  };
  for (const GuaranteeInfo& info : kGuarantees) {
    const Strings row = between(page("docs/security.md"), fmt::format("| `{}` | {} | ", info.name, info.promise), "\n");
    CAPTURE(info.name);
    REQUIRE(row.size() == 1);
    REQUIRE_FALSE(between(row[0], "`", "`").empty());
    for (const std::string& test : between(row[0], "`", "`")) {
      CAPTURE(test);
      CHECK(contains(squeezed(tests), squeezed(test)));
    }
  }
  for (const ModeInfo& info : kModes)
    CHECK_HAS(page("docs/modes.md"), fmt::format("| `{}` | {} | {} |", info.name, info.reads, info.writes));
}

}  // namespace cordon::test
