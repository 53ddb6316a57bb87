#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "base/subprocess.h"
#include "broker/broker.h"
#include "policy/rules/verdict.h"
#include "supervisor/run_log.h"

namespace cordon {

struct UrlVerdict {
  Verdict verdict;
  std::string url;  // if allowed, in the spelling that was checked
};

UrlVerdict open_url_verdict(const OpenUrlRules& settings, std::string_view url);

// Opens allow-listed URLs in the host's browser for one sandbox. Thread-safe; not for a confined thread.
class UrlOpener {
 public:
  static constexpr std::size_t kMostUrls = 20;

  UrlOpener(OpenUrlRules settings, HostEnv host, Writable writable);

  // Allowed only if a browser was started.
  Verdict open(std::string_view url);

 private:
  OpenUrlRules settings_;
  HostEnv host_;
  Writable writable_;
  std::mutex mutex_;
  std::size_t opened_ = 0;
};

inline constexpr const char* kUrlShim = "xdg-open";

// Answers that shim for the session of `policy`, and records each request.
std::function<int(const Requester&, const Strings&)> url_shim_handler(const Policy& policy, const HostEnv& host,
                                                                      const Writable& writable, RunLog& log);

}  // namespace cordon
