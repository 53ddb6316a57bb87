#pragma once

#include <string_view>
#include <vector>

namespace cordon {

struct EmbeddedFile {
  std::string_view name;  // relative to profiles/
  std::string_view text;
};

const std::vector<EmbeddedFile>& embedded_files();

}  // namespace cordon
