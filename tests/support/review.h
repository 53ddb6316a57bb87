#pragma once

#include <string>

#include <nlohmann/json.hpp>

#include "tests/support/world.h"

namespace cordon::test {

// What `cordon review` lists, as "STATE PATH" lines with paths from the workspace or from ~, sorted.
inline std::string waiting(const World& world) {
  const Result result = world.cordon({"review", "--json"});
  INFO(result);
  REQUIRE(result.status == 0);
  Strings lines;
  for (const nlohmann::json& item : nlohmann::json::parse(result.out)) {
    const std::string path = item.at("path");
    lines.push_back(item.at("state").get<std::string>() + " " +
                    (path.starts_with(world.workspace + "/") ? path.substr(world.workspace.size() + 1)
                                                             : "~" + path.substr(world.home.size())) +
                    "\n");
  }
  std::ranges::sort(lines);
  return join(lines, "");
}

}  // namespace cordon::test
