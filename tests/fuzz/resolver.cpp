// The first byte chooses the flags, and each later one a piece of a path in a tree of awkward symlinks.
#include <algorithm>
#include <cstdlib>

#include "tests/unit/supervisor/traps/fake_caller.h"

using namespace cordon;

namespace {

struct Tree {
  Tree() {
    if (::mkdtemp(top.data()) == nullptr) std::abort();
    make_directories(top + "/a/a");
    replace_file(top + "/b", "");
    const std::array<std::pair<std::string, std::string>, 7> links{{{"/c", "a/a/"},
                                                                    {"/d", "d"},
                                                                    {"/a/b", "../b"},
                                                                    {"/a/c", top + "/c/.."},
                                                                    {"/a/d", "missing"},
                                                                    {"/a/a/b", "/a"},
                                                                    {"/a/a/c", "../b/"}}};
    for (const auto& [name, target] : links) {
      if (::symlink(target.c_str(), (top + name).c_str()) != 0) std::abort();
    }
    directory = open_path(top, O_PATH);
  }
  ~Tree() { remove_tree(top); }

  std::string top = "/tmp/cordon-fuzz-XXXXXX";
  Fd directory;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const Tree tree;
  constexpr std::array kPieces{"a", "b", "c", "d", ".", "..", "/", "/"};
  if (size == 0) return 0;
  std::string path;
  for (size_t i = 1; i < std::min<size_t>(size, 512); ++i) path += kPieces.at(data[i] % kPieces.size());
  const bool follow = (data[0] & 4) != 0;
  const std::uint64_t flags = test::kResolveFlags.at(data[0] % 4);
  const int from = tree.directory.get();
  if (test::reached_by_resolver(from, path, follow, flags) != test::reached_by_kernel(from, path, follow, flags))
    std::abort();
  return 0;
}
