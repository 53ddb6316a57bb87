// Serves the copies of the user's tool configs, and lets the tools trust both the run's authority and the user's.
#include <mutex>
#include <set>

#include <fmt/format.h>

#include "base/memory_file.h"
#include "base/path.h"
#include "policy/formats/java_trust_store.h"
#include "policy/toolchains/plan.h"
#include "supervisor/service.h"

namespace cordon {
namespace {

constexpr std::size_t kLargestBundle = std::size_t{16} << 20;
constexpr std::size_t kMostNamed = 3;

// A file of certificates may hold a key too.
std::string certificates_in(const std::string& path) {
  constexpr std::string_view kEnd = "-----END CERTIFICATE-----";
  const std::string text = try_read_file(path, kLargestBundle).value_or("");
  std::string found;
  for (std::size_t at = 0, end = 0; (at = text.find("-----BEGIN CERTIFICATE-----", end)) != std::string::npos &&
                                    (end = text.find(kEnd, at)) != std::string::npos;) {
    found.append(text, at, end - at).append(kEnd) += '\n';
  }
  return found;
}

class ToolConfigs : public Service {
 public:
  explicit ToolConfigs(const Session& session) : session_(session), plan_(*session.policy.toolchains) {}

  void prepare_command(SandboxLaunch& launch, SandboxServices& services) override {
    if (!plan_.copies.empty()) services.copies.emplace_back(std::bind_front(&ToolConfigs::open, this));
    for (const char* variable : {"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"}) {
      const std::string file = run_file(launch.environment, variable);
      if (file.empty() || plan_.authorities.empty()) continue;
      std::string text = read_file(file, kLargestBundle);
      for (const std::string& path : plan_.authorities) text += certificates_in(path);
      replace_file(file, text, 0644);
    }
    const std::string bundle = run_file(launch.environment, "SSL_CERT_FILE");
    if (bundle.empty() || plan_.java_options.empty()) return;
    const std::string store = join_path(parent_path(bundle), "cacerts");
    replace_file(store, java_trust_store(read_file(bundle, kLargestBundle)), 0644);
    for (const std::string& variable : plan_.java_options) {
      std::string& options = launch.environment[variable];
      options += fmt::format("{}-Djavax.net.ssl.trustStore={} -Djavax.net.ssl.trustStorePassword=changeit",
                             options.empty() ? "" : " ", store);
    }
  }

  // Only of a file that a tool has read: the rest is of no matter to this run.
  void finish(RunOutcome& outcome) override {
    for (const std::string& path : opened_) {
      Strings keys = plan_.copies.at(path).left_out;
      if (keys.empty()) continue;
      const std::size_t more = keys.size() - std::min(keys.size(), kMostNamed);
      keys.resize(keys.size() - more);
      for (std::string& key : keys) std::ranges::replace(key, ' ', '.');
      outcome.warnings.push_back(fmt::format(
          "left out of {}, as a possible secret that no registry of yours takes: {}{}", session_.host.display(path),
          printable(join(keys, ", ")), more == 0 ? "" : fmt::format(" and {} more", more)));
    }
  }

 private:
  // Empty unless the variable names a file that the proxy made for this run.
  std::string run_file(const Environment& environment, const char* variable) const {
    const auto found = environment.find(variable);
    return found != environment.end() && parent_path(found->second) == session_.policy.public_dir() ? found->second
                                                                                                    : "";
  }

  std::optional<Fd> open(const CopyRequest& request) {
    const auto copy = plan_.copies.find(request.path);
    if (request.kind != Substitute::served || !request.only_reads() || copy == plan_.copies.end()) return std::nullopt;
    const std::lock_guard lock(mutex_);
    opened_.insert(request.path);
    return memory_file(copy->second.text, request.flags);
  }

  const Session& session_;
  const ToolchainPlan& plan_;
  std::mutex mutex_;
  std::set<std::string> opened_;
};

}  // namespace

std::unique_ptr<Service> start_tool_configs(Session& session) {
  return session.policy.toolchains ? std::make_unique<ToolConfigs>(session) : nullptr;
}

}  // namespace cordon
