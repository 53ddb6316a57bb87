#include <array>

#include "supervisor/service.h"

namespace cordon {

// Returns null if this run has no need of the service.
using ServiceStarter = std::unique_ptr<Service>(Session&);

ServiceStarter start_live_policy;
ServiceStarter start_model_notes;
ServiceStarter start_exec_events;
ServiceStarter start_replaced_files;
ServiceStarter start_directories;
ServiceStarter start_preload;
ServiceStarter start_rollback;
ServiceStarter start_review;
ServiceStarter start_proxy;
ServiceStarter start_logins;
ServiceStarter start_tool_configs;
ServiceStarter start_tool_stores;
ServiceStarter start_masks;
ServiceStarter start_editor_filter;
ServiceStarter start_git_access;
ServiceStarter start_tools;
ServiceStarter start_request_server;

void start_services(Session& session) {
  struct Row {
    ServiceStarter* start;
    bool in_every_tier = false;  // else only in the sandbox tier
  };
  // A service may use those above it.
  constexpr std::array kServices{
      Row{start_live_policy},
      Row{start_model_notes},
      Row{start_exec_events},
      Row{start_replaced_files},
      Row{start_directories, true},
      Row{start_preload},
      Row{start_rollback},
      Row{start_review},
      Row{start_proxy},
      Row{start_logins},
      Row{start_tool_configs},
      Row{start_tool_stores},
      Row{start_masks},
      Row{start_editor_filter},
      Row{start_git_access},
      Row{start_tools},
      Row{start_request_server},  // last, since a request may use any
  };
  for (const Row& row : kServices) {
    if (!row.in_every_tier && session.policy.tier != Tier::sandbox) continue;
    if (std::unique_ptr<Service> service = row.start(session)) session.services.push_back(std::move(service));
  }
}

}  // namespace cordon
