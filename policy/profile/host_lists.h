#pragma once

#include "policy/profile/settings.h"

// The network profiles, which are the files of profiles/network/. Those in parts/ can only be included.
namespace cordon {

struct HostList {
  SourcedList hosts;      // `hosts`, and the rules that `read_only` stands for
  SourcedList paths;      // URL globs on hosts that many tenants share
  Strings url_variables;  // the host of each one's value is allowed
};

HostList load_host_list(const Sourced& name);  // throws Error
Strings host_list_names();

}  // namespace cordon
