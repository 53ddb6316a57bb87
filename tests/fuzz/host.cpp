#include "policy/rules/host.h"

#include <cstdlib>

#include "policy/rules/endpoint.h"

using namespace cordon;

// Whatever parses has a normal form that parses to itself.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  if (const auto host = Host::parse(text); host && Host::parse(host->name) != host) std::abort();
  if (const auto pattern = HostPattern::parse(text)) {
    const auto again = HostPattern::parse(pattern->text());
    if (!again || again->text() != pattern->text()) std::abort();
  }
  if (const auto url = Url::parse(text)) {
    const auto again = Url::parse(url->origin() + url->target);
    if (!again || again->server != url->server || again->target != url->target) std::abort();
    const auto segments = path_segments(url->path());
    if (segments && (may_climb(url->path()) || !path_matches("/**", *segments, true))) std::abort();
  }
  return 0;
}
