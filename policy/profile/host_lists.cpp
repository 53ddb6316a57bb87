#include "policy/profile/host_lists.h"

#include <algorithm>
#include <memory>

#include "policy/profile/document.h"
#include "policy/profile/embedded.h"
#include "policy/rules/braces.h"

namespace cordon {
namespace {

constexpr std::string_view kFolder = "network/";
constexpr std::string_view kExtension = ".json";

Node load(const std::string& name, const Origin& origin) {
  const std::string file = std::string(kFolder).append(name).append(kExtension);
  const auto found = std::ranges::find(embedded_files(), file, &EmbeddedFile::name);
  return parse_document(found == embedded_files().end() ? "" : found->text,
                        std::make_shared<const Source>(Source{file, origin, true}));
}

void add(const std::string& name, const Origin& origin, bool read_only, HostList& list) {
  const Node document = load(name, origin);
  for (const Node& part : document["include"].items) add(part.text, origin, read_only, list);
  for (const Node& part : document["read_only"].items) add(part.text, origin, true, list);
  for (const Node& entry : document["hosts"].items) {
    for (const std::string& host : expand_braces(entry.text).value_or(Strings{})) {
      if (!read_only) {
        list.hosts.push_back({host, origin});
        continue;
      }
      for (const char* method : {"GET ", "HEAD "}) list.hosts.push_back({method + host + "/**", origin});
    }
  }
  if (read_only) {
    for (const Node& entry : document["reading_requests"].items) list.hosts.push_back({entry.text, origin});
  }
  for (const Node& entry : document["paths"].items) list.paths.push_back({entry.text, origin});
  for (const Node& entry : document["url_variables"].items) list.url_variables.push_back(entry.text);
}

}  // namespace

HostList load_host_list(const Sourced& name) {
  if (const Strings names = host_list_names(); std::ranges::count(names, name.value) == 0) {
    throw Error("unknown-network-profile",
                "no network profile is called " + name.value + " (" + name.origin.text() + ")",
                "use one of " + join(names, ", "));
  }
  HostList list;
  add(name.value, {Origin::Kind::network_profile, name.value}, false, list);
  return list;
}

Strings host_list_names() {
  Strings names;
  for (const EmbeddedFile& file : embedded_files()) {
    if (!file.name.starts_with(kFolder)) continue;
    const std::string_view name = file.name.substr(kFolder.size());
    if (!contains(name, "/")) names.emplace_back(name.substr(0, name.size() - kExtension.size()));
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace cordon
