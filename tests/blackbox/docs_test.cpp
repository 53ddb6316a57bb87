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

}  // namespace

TEST_CASE("the commands in the docs run", "[user-only]") {
  need_program("make");
  for (const std::string& name : all_pages()) {
    const World world;
    world.init_git();
    INFO(name);
    CHECK_STATUS(world.execute({"sh", "-ec", join(between(page(name), "```sh\n", "\n```"), "\n")}), 0);
  }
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
