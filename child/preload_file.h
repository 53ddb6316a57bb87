#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/host_env.h"
#include "child/plan.h"

namespace cordon {

struct PreloadImage {
  std::string_view bytes;
  std::string_view digest;
};
PreloadImage preload_image();

// Where the sandbox's loaders find the library of child/preload.
class PreloadFile {
 public:
  // Keeps it in the first of `directories` that will do; no sandbox may be able to write them. Failing that, where
  // reads are trapped, it is served from memory. Null if the plan wants none, or it can be put nowhere.
  static std::shared_ptr<const PreloadFile> provide(const Plan& plan, const Strings& directories);

  const std::string& path() const { return path_; }
  // The file, for Landlock to allow. Negative if it is only served from memory.
  int stored() const { return stored_.get(); }
  // A sealed copy, for a caller that cannot open the file itself.
  static Fd open_copy();
  void add_to(Environment& environment) const;

 private:
  std::string path_ = "/dev/cordon-preload.so";
  Fd stored_;
};

}  // namespace cordon
