#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/text.h"

namespace cordon {

struct Store;
struct StoreRecord;

// What a run must do so that the user's toolchains work in it. It holds no secret. Every path is absolute.
struct ToolchainPlan {
  struct Copy {
    std::string text;
    Strings left_out;  // the keys of what may be secrets, and is not understood
  };
  // A symlink in the workspace's cache. One that an earlier run made is removed if it is not `wanted`.
  struct Link {
    std::string path;
    std::string target;
    bool wanted = false;
    const Store* entries = nullptr;  // if set, `path` is a directory with a link for each entry of `target`
  };
  struct MovedStore {
    const StoreRecord* record = nullptr;
    std::string own;
    std::string hosts;
  };

  std::map<std::string, Copy> copies;  // by the config's canonical path
  Strings readable;
  Strings authorities;   // files of certificates that the configs name
  Strings java_options;  // variables that need the run's trust store
  std::vector<Link> links;
  std::vector<MovedStore> moved_stores;
  std::string go_downloads;  // its lists of versions are partial, so the sandbox must not find them
  bool needs_reads_trapped = false;
  std::map<std::pair<std::string, std::string>, std::string> phantoms;  // by a masked file and a key in it
};

}  // namespace cordon
