#include "policy/profile/first_policy.h"

#include <algorithm>
#include <array>
#include <map>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/path.h"
#include "base/wildcard.h"
#include "policy/profile/edit.h"

namespace cordon {
namespace {

constexpr int kDeepest = 3;
constexpr std::size_t kMostEntries = 20'000;
constexpr std::size_t kMostSecrets = 50;

struct Toolchain {
  std::string_view profile;
  std::string_view files;
};

constexpr std::array<Toolchain, 7> kToolchains{{
    {"node-dev", "package.json"},
    {"bun-dev", "bun.lock bun.lockb"},
    {"python-dev", "pyproject.toml requirements*.txt setup.py Pipfile"},
    {"rust-dev", "Cargo.toml"},
    {"go-dev", "go.mod"},
    {"java-dev", "pom.xml build.gradle build.gradle.kts"},
    {"mise-dev", "mise.toml .mise.toml"},
}};
constexpr std::array kSecretFiles{".env",     ".env.*",     "id_rsa",           "id_ed25519",           "*.tfstate",
                                  "*.tfvars", "master.key", "credentials.json", "service-account*.json"};
constexpr std::array kTemplates{"*.example", "*.sample", "*.template", "*.dist", "*.defaults", "*.test"};
// What these hold runs later, with the CI system's secrets.
constexpr std::array kPipelines{".github/workflows", ".gitlab-ci.yml", ".circleci",
                                ".buildkite",        "Jenkinsfile",    "azure-pipelines.yml"};
constexpr std::array kNotTheProjects{".*",   "node_modules", "vendor",      "target",   "build",
                                     "dist", "venv",         "third_party", "testdata", "fixtures"};

struct Survey {
  std::map<std::string, std::string> profiles;  // each with the file that calls for it
  Strings secrets;
  std::size_t entries = 0;

  void look(const std::string& top, const std::string& folder, int depth) {
    Strings names = list_directory(join_path(top, folder));
    std::ranges::sort(names);
    Strings folders;
    for (const std::string& name : names) {
      const std::string path = folder + name;
      const auto status =
          ++entries > kMostEntries || printable(path) != path ? std::nullopt : link_status_of(join_path(top, path));
      if (!status) continue;
      if (S_ISDIR(status->st_mode)) {
        if (depth < kDeepest && !matches_any(kNotTheProjects, name)) folders.push_back(path + "/");
        continue;
      }
      for (const Toolchain& toolchain : kToolchains) {
        if (matches_any(split(toolchain.files, ' '), name)) profiles.emplace(toolchain.profile, path);
      }
      if (matches_any(kSecretFiles, name) && !matches_any(kTemplates, name) && secrets.size() < kMostSecrets)
        secrets.push_back(path);
    }
    for (const std::string& below : folders) look(top, below, depth + 1);
  }
};

std::string list_of(const Strings& paths) {
  Strings quoted;
  for (const std::string& path : paths)
    quoted.push_back(nlohmann::json((path.starts_with('~') ? "./" : "") + without_variables(path)).dump());
  return "[" + join(quoted, ", ") + "]";
}

}  // namespace

std::string first_policy(const std::string& top) {
  Survey survey;
  survey.look(top, "", 0);
  Strings profiles;
  Strings reasons;
  for (const auto& [profile, file] : survey.profiles) {
    profiles.push_back(profile);
    reasons.push_back(file);
  }
  Strings pipelines;
  for (const char* name : kPipelines) {
    if (exists(join_path(top, name))) pipelines.emplace_back(name);
  }
  return fmt::format(
      R"(// This project's policy for cordon. It adds to the agent's profile, once `cordon trust` has been run here.
{{
  // {}
  "extends": {},
  "filesystem": {{
    // Hidden from the command.
    "deny": {},
    // Readable, but never changed.
    "protect": {},
    // Directories outside the project that the work needs.
    "read": []
  }},
  "network": {{
    // Hosts besides the agent's own and the package registries.
    "allow_domain": []
  }}
}}
)",
      reasons.empty() ? "A profile such as node-dev opens that language's package registry."
                      : "The package registries for " + join(reasons, ", ") + ".",
      list_of(profiles), list_of(survey.secrets), list_of(pipelines));
}

}  // namespace cordon
