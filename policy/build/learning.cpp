#include "policy/build/learning.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/build/services.h"

namespace cordon {
namespace {

// This many entries of one directory are granted as that directory.
constexpr std::size_t kEnoughSiblings = 3;
constexpr std::array kSharedDirectories{"/var/lib", "/var/log", "/var/cache", "/var/tmp", "/run/user", "/usr/local"};

// A name that will be another one next time.
bool looks_temporary(std::string_view name) {
  const std::string lower = to_lower(name);
  return contains(lower, "tmp") || contains(lower, "temp") ||
         std::ranges::count_if(lower, [](char c) { return c >= '0' && c <= '9'; }) >= 5;
}

bool is_lock(std::string_view name) {
  const std::string lower = to_lower(name);
  return lower == "lock" || lower.ends_with(".lock") || lower.ends_with(".lck") || lower.ends_with("-lock") ||
         contains(lower, ".lock.");
}

class Learner {
 public:
  Learner(const Policy& policy, const HostEnv& host) : policy_(policy), host_(host) {}

  void add(const Denial& denial) {
    const auto& [flag, value] = denial.verdict.fix;
    if (denial.verdict.fix.grants_reading()) {
      add_path(denial, false);
    } else if (flag == Fix::allow || flag == Fix::allow_file) {
      add_path(denial, true);
    } else if (flag == Fix::allow_domain && HostPort::parse(value, 443)) {
      proposal_.hosts.insert(value);
    } else if (const auto port = flag == Fix::open_port ? parse_port(value) : std::nullopt) {
      proposal_.open_ports.insert(*port);
    } else {
      leave_out(denial, denial.verdict.reason);
    }
  }

  // A program that lacks its key stops before it asks for any host, so a failure is reason enough to offer a phantom.
  void add_withheld(bool command_failed) {
    Strings offered;
    for (const std::string& name : built_in_service_names()) {
      const ServiceRoutes service = routes_of(name);
      bool wanted = false;
      for (const CredentialRoute& route : service.routes) {
        if (!route.own_account_only || route.phantom_variables.empty()) continue;
        const std::string& variable = route.phantom_variables[0];
        const bool asked = proposal_.hosts.contains(route.upstream.server.host.name);
        if (std::ranges::count(policy_.withheld_variables, variable) == 0 ||
            std::ranges::count(offered, variable) > 0 || !(command_failed || asked)) {
          continue;
        }
        offered.push_back(variable);
        wanted = true;
      }
      if (wanted) proposal_.credentials.push_back(name);
    }
    for (const std::string& variable : policy_.withheld_variables) {
      if (variable.starts_with(variable_for(command(), "_")) && std::ranges::count(offered, variable) == 0)
        proposal_.variables.push_back(variable);
    }
  }

  Proposal finish() {
    gather(writes_, true);
    std::erase_if(reads_, [&](const std::string& path) { return covered(path, writes_) || writes_.contains(path); });
    gather(reads_, false);
    for (const std::string& path : reads_)
      (is_directory(path) ? proposal_.read : proposal_.read_file).push_back(spell(path));
    for (const std::string& path : writes_) {
      const bool made = new_directories_.contains(path);
      (made || is_directory(path) ? proposal_.allow : proposal_.allow_file).push_back(spell(path));
      if (made) proposal_.create.push_back(spell(path));
    }
    return std::move(proposal_);
  }

 private:
  std::string command() const { return policy_.argv.empty() ? "" : std::string(base_name(policy_.argv[0])); }

  ServiceRoutes routes_of(const std::string& service) const {
    try {
      return built_in_service(service, {.transparent = true}, host_).value();
    } catch (const Error&) {
      return {};  // its base URL is one that no route could use
    }
  }

  // The command's name and, for a write, the first word of that and of its npm package's: NAME-cli keeps ~/.NAME.
  Strings own_names(bool writes) const {
    Strings names{command()};
    if (!writes) return names;
    const Strings parts = split(canonical_path(policy_.executable), '/');
    Strings titles = names;
    for (std::size_t i = 0; i + 2 < parts.size(); ++i) {
      if (parts[i] == "node_modules") titles.push_back(parts[i + (parts[i + 1].starts_with('@') ? 2 : 1)]);
    }
    for (const std::string& title : titles) names.push_back(title.substr(0, title.find('-')));
    std::erase(names, "");
    return names;
  }

  // ~/.NAME or the like. A program stops at the first file there that it cannot have, so it gets them all at once.
  std::optional<std::string> own_directory_of(const std::string& path, bool writes) const {
    Strings places;
    for (const std::string& name : own_names(writes)) {
      places.push_back(host_.home + "/." + name);
      for (const char* base : {"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"})
        places.push_back(join_path(host_.xdg(base), name));
    }
    for (const std::string& place : places) {
      if (is_within(path, place) && (is_directory(place) || !exists(place)) && !is_within(policy_.workspace, place) &&
          !reaches_rule(place, Reach::ancestor, false) && !reaches_rule(place, Reach::covered, true)) {
        return place;
      }
    }
    return std::nullopt;
  }

  void leave_out(Denial denial, std::string reason) {
    denial.verdict.reason = std::move(reason);
    if (reported_.insert(denial.target).second) proposal_.left_out.push_back(std::move(denial));
  }

  bool reaches_rule(const std::string& path, Reach least, bool writes) const {
    return find_restriction(policy_.files.restrictions, path, least, !writes) != nullptr ||
           find_restriction(policy_.files.inactive, path, least, !writes) != nullptr;
  }

  // Many programs, or many of the user's projects, share it.
  bool is_broad(const std::string& directory, bool writes) const {
    Strings shared(kSharedDirectories.begin(), kSharedDirectories.end());
    shared.push_back(policy_.workspace);
    for (const char* name :
         {"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"}) {
      shared.push_back(host_.xdg(name));
    }
    return parent_path(directory) == "/" || is_within(host_.home, directory) ||
           std::ranges::any_of(shared, [&](const std::string& path) { return is_within(path, directory); }) ||
           reaches_rule(directory, Reach::ancestor, writes);
  }

  void add_path(const Denial& denial, bool writes) {
    if (!denial.target.starts_with('/')) return;
    const std::string path = canonical_path(denial.target);
    const std::string parent(parent_path(path));
    const auto status = status_of(path);
    const bool makes_directory = !status && denial.operation == Operation::mkdir;
    const bool special = status && !S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode);
    if (!status && !writes) return;
    if (reaches_rule(path, Reach::covered, writes)) return leave_out(denial, "hidden or protected");
    if (!is_utf8(path) || printable(path) != path) return leave_out(denial, "its name is not plain text");
    if (special || is_within(path, "/proc") || is_within(path, "/dev") || (writes && is_system(path))) {
      return leave_out(denial, "a device, or part of the system");
    }
    const bool passing = is_lock(base_name(path)) || (!status && looks_temporary(base_name(path)));
    if (const auto own = own_directory_of(path, writes); own && (status || makes_directory || *own != path)) {
      writes_.insert(*own);
      if (!exists(*own)) new_directories_.insert(*own);
    } else if (passing && writes && !is_broad(parent, true)) {
      writes_.insert(parent);
    } else if (is_lock(base_name(path)) && writes) {
      leave_out(denial, "a lock, in a directory too broad to propose");
    } else if ((makes_directory || is_directory(path)) && is_broad(path, writes)) {
      leave_out(denial, "a directory too broad to propose");
    } else {
      (writes ? writes_ : reads_).insert(path);
      if (makes_directory) new_directories_.insert(path);
    }
  }

  // The system and the toolchains, which the host goes on running.
  bool is_system(const std::string& path) const {
    const Grant* grant = decide_file(policy_.files, path, Access::read).grant;
    return is_within(path, "/sys") || (grant != nullptr && grant->origin.kind == Origin::Kind::group);
  }

  static bool covered(std::string_view path, const std::set<std::string>& paths) {
    while (path != "/") {
      path = parent_path(path);
      if (paths.contains(std::string(path))) return true;
    }
    return false;
  }

  void gather(std::set<std::string>& paths, bool writes) const {
    for (bool grew = true; grew;) {
      std::erase_if(paths, [&](const std::string& path) { return covered(path, paths); });
      std::map<std::string, std::size_t> children;
      for (const std::string& path : paths) ++children[std::string(parent_path(path))];
      grew = false;
      for (const auto& [directory, count] : children) {
        if (count >= kEnoughSiblings && !is_broad(directory, writes)) grew = paths.insert(directory).second || grew;
      }
    }
  }

  std::string spell(const std::string& path) const {
    const bool in_home = host_.home != "/" && is_within(path, host_.home);
    std::string text = in_home ? "~" : "";
    for (const char c : path.substr(in_home ? host_.home.size() : 0)) text.append(c == '$' ? 2 : 1, c);
    return text;
  }

  const Policy& policy_;
  const HostEnv& host_;
  std::set<std::string> reads_;
  std::set<std::string> writes_;
  std::set<std::string> new_directories_;
  std::set<std::string> reported_;
  Proposal proposal_;
};

}  // namespace

std::size_t Proposal::size() const {
  return read.size() + read_file.size() + allow.size() + allow_file.size() + hosts.size() + open_ports.size() +
         credentials.size() + variables.size();
}

Proposal propose_rules(const std::vector<Denial>& denials, bool command_failed, const Policy& policy,
                       const HostEnv& host) {
  Learner learner(policy, host);
  for (const Denial& denial : denials) learner.add(denial);
  learner.add_withheld(command_failed);
  return learner.finish();
}

}  // namespace cordon
