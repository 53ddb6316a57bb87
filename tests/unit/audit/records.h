#pragma once

#include <fmt/format.h>
#include <random>
#include "audit/verify/verify.h"
#include "audit/write/recorder.h"
#include "tests/support/world.h"

namespace cordon::test {

inline constexpr auto kAll = VerifyRequest::Runs::all;

inline Event denial(const std::string& target, int pid = 1) {
  Event event("denial");
  return event.text("operation", "write").text("target", target).number("pid", pid).text("rule", "write-fence");
}

struct Records : World {
  AuditStore store{state};

  RunDescription describe() const {
    return {.id = new_run_id(), .state_dir = state, .argv = {"true"}, .executable = "/bin/true", .policy_json = "{}"};
  }

  std::string record(int events = 0) const {
    const RunDescription description = describe();
    const auto recorder = Recorder::start(description);
    for (int i = 0; i < events; ++i) recorder->record(denial(fmt::format("/etc/{}", i)));
    REQUIRE(recorder->finish(0) == Strings{});
    return description.id;
  }

  // Left as a kill would leave it: two events after its checkpoint.
  std::string abandon() const {
    const RunDescription description = describe();
    const auto recorder = Recorder::start(description);
    REQUIRE(eventually([&] { return exists(store.checkpoint(description.id)); }));
    recorder->record(denial("/late"));
    recorder->record(denial("/later"));
    return description.id;
  }

  Verification verify(const VerifyRequest& request = {.runs = kAll}) const {
    return verify_audit(store, KeyRing(store.keys()), request);
  }

  void overwrite(const std::string& path, const std::string& content) const {
    const Fd file = open_path(path, O_WRONLY | O_CREAT, 0600);
    REQUIRE((write_all(file.get(), content) && ::ftruncate(file.get(), static_cast<off_t>(content.size())) == 0));
  }

  // Flips a bit at places all over the file, cuts it, extends it and removes it.
  void mutate(const std::string& path, const std::function<bool()>& passes) const {
    const std::string original = read(path);
    std::mt19937 random(1);
    const std::size_t dense = std::min(original.size(), original.find("   "));
    std::vector<std::string> mutants{"", original.substr(0, original.size() - 1), original + "\n", original + "x"};
    for (std::size_t at = random() % 7; at < original.size(); at += at < dense ? 1 + random() % 24 : 900) {
      mutants.push_back(original);
      mutants.back()[at] = static_cast<char>(original[at] ^ (1 << (random() % 8)));
    }
    for (const std::string& mutant : mutants) {
      overwrite(path, mutant);
      INFO(path << "\n" << printable(trim(mutant)));
      REQUIRE_FALSE(passes());
    }
    ::unlink(path.c_str());
    CHECK_FALSE(passes());
    overwrite(path, original);
    REQUIRE(passes());
  }
};

}  // namespace cordon::test
