#include <nlohmann/json.hpp>

#include "audit/export/outbox.h"
#include "base/path.h"
#include "tests/support/netns.h"
#include "tests/support/own_etc.h"

namespace cordon::test {
namespace {

template <typename Base = World>
struct Fleet : Base {
  std::unique_ptr<Process> collector;
  std::string endpoint;

  explicit Fleet(const std::string& mode) {
    need_program("python3");
    answer(mode);
    collector = this->start({"python3", source_path("tests/data/python/export/collector.py"), this->outside});
    endpoint = "http://127.0.0.1:" + collector->read_line();
    configure(R"({"endpoint": ")" + endpoint + R"(", "headers": {"Authorization": "from-config"}})");
  }

  void configure(const std::string& otlp) const {
    this->write(this->home + "/.config/cordon/config.json", R"({"audit": {"otlp": )" + otlp + "}}");
  }
  void answer(const std::string& mode) const { this->write(this->outside + "/mode", mode); }
  std::string file(const std::string& name) const {
    return try_read_file(this->outside + "/" + name, 1 << 28).value_or("");
  }
  bool drained() const {
    return eventually([&] { return Outbox(this->state).waiting().empty(); });
  }
  Result verify(const std::string& path = "") const {
    const std::string key = this->write(this->root + "/key.pub", this->cordon({"audit", "key"}).out);
    return this->execute({"env", "HOME=" + this->root, "cordon", "audit", "verify", "--public-key-file", key, "--otlp",
                          path.empty() ? this->outside + "/received" : path});
  }
};

}  // namespace

TEST_CASE("a run's events reach the collector while it runs, and verify with the public key alone") {
  Fleet world("200");
  world.environment["OTEL_EXPORTER_OTLP_HEADERS"] = "Authorization=Bearer%20from-variable";
  const auto run = world.start(run_argv({}, {"sh", "-c", "cat " + world.outside + "/mode; env; read line; exit 3"}));
  CHECK(eventually([&] { return contains(world.file("received"), "cordon.checkpoint"); }));
  const Result result = run->wait();
  CHECK_STATUS(result, 3);
  CHECK_LACKS(result.out, "from-variable");
  REQUIRE(world.drained());
  CHECK_HAS(world.file("requests"), "/v1/logs Bearer from-variable");
  std::string received = world.file("received");
  for (const char* piece :
       {"process.command_args", R"("process.exit.code","value":{"intValue":"3"})", "cordon.ledger_checkpoint"})
    CHECK_HAS(received, piece);
  CHECK_STATUS(world.verify(), 0);
  CHECK_STATUS(world.verify(world.write(
                   "twice", received + world.cordon({"audit", "export", "--last", "--format", "otlp"}).out)),
               0);
  CHECK_STATUS(world.verify(world.write("headless", received.substr(received.find('\n') + 1))), 1);
  const std::string status = R"(\"exit_status\":3)";
  received.replace(received.find(status), status.size(), R"(\"exit_status\":0)");
  CHECK_HAS(world.verify(world.write("edited", received)).out, "TAMPERED");
}

TEST_CASE("events survive a collector that is down for a whole run", "[user-only]") {
  const Fleet world("drop");
  CHECK_STATUS(world.run({}, "touch a"), 0);
  const Result failed = world.cordon({"audit", "sync", "--timeout", "1s", "--json"});
  CHECK_STATUS(failed, 1);
  CHECK(nlohmann::json::parse(failed.out)["unsent"].size() == 1);
  CHECK_HAS(world.run({}, "touch b").err, "have not all reached the collector");
  CHECK(world.file("received").empty());
  world.answer("200");
  CHECK_STATUS(world.cordon({"audit", "sync"}), 0);
  CHECK(split(world.verify().out, '\n').size() == 3);
  CHECK_STATUS(world.verify(), 0);
}

TEST_CASE("a collector that hangs or is busy holds up no run, and is tried again", "[user-only]") {
  Fleet world("hang");
  world.environment["OTEL_EXPORTER_OTLP_TIMEOUT"] = "0";
  CHECK_STATUS(world.run({}, "true"), 0);
  REQUIRE(eventually([&] { return contains(world.file("requests"), "hang"); }));
  world.answer("503");
  REQUIRE(eventually([&] { return contains(world.file("requests"), "503"); }));
  world.answer("200");
  REQUIRE(world.drained());
  CHECK_STATUS(world.verify(), 0);
}

TEST_CASE("a collector that asks for a pause gets it, from every sender", "[user-only]") {
  const Fleet world("429");
  CHECK_STATUS(world.run({}, "true"), 0);
  REQUIRE(eventually([&] { return Outbox(world.state).status().not_before > 0; }));
  world.answer("200");
  CHECK_HAS(world.cordon({"audit", "sync", "--timeout", "1s"}).err, "status 429");
  CHECK(split(world.file("requests"), '\n').size() == 1);
}

TEST_CASE("a collector over TLS is checked and shown a certificate, whose key no sandbox reads", "[user-only]") {
  Fleet world("200");
  need_program("openssl");
  CHECK_STATUS(world.bare("cd " + world.outside + R"(; for name in server client; do
      openssl req -x509 -newkey ed25519 -nodes -days 2 -subj /CN=$name -addext subjectAltName=IP:127.0.0.1 -keyout $name.key -out $name.pem; done)"),
               0);
  world.collector = world.start({"python3", source_path("tests/data/python/export/collector.py"), world.outside});
  world.environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = "https://127.0.0.1:" + world.collector->read_line();
  world.environment["OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE"] = world.outside + "/client.pem";
  world.environment["OTEL_EXPORTER_OTLP_CLIENT_KEY"] = world.outside + "/client.key";
  const Result result =
      world.run({"--read", world.root}, "cat " + world.outside + "/client.* ~/.config/cordon/config.json");
  CHECK_HAS(result.out, "CERTIFICATE");
  for (const char* secret : {"PRIVATE KEY", "from-config"}) CHECK_LACKS(result.out, secret);
  CHECK_LACKS(world.cordon({"profile", "show", "default"}).out, "from-config");
  CHECK_HAS(world.cordon({"audit", "sync", "--timeout", "1s"}).err, "certificate");
  CHECK(world.file("requests").empty());
  world.environment["OTEL_EXPORTER_OTLP_CERTIFICATE"] = world.outside + "/server.pem";
  CHECK_STATUS(world.cordon({"audit", "sync"}), 0);
  CHECK_STATUS(world.verify(), 0);
}

TEST_CASE("what a collector rejects is kept, and sent again only by hand", "[user-only]") {
  const Fleet world("401");
  CHECK_STATUS(world.run({}, "true"), 0);
  const Outbox outbox(world.state);
  const std::string id = outbox.waiting().at(0);
  REQUIRE(eventually([&] { return !outbox.take(id, true)->rejected.empty(); }));
  world.answer("200");
  CHECK_HAS(world.run({}, "true").err, "status 401");
  REQUIRE(eventually([&] { return outbox.waiting() == Strings{id}; }));
  CHECK_LACKS(world.file("received"), id);
  CHECK_STATUS(world.cordon({"audit", "sync"}), 0);
  CHECK_HAS(world.verify().out, id + ": intact");
}

TEST_CASE("the outbox is bounded, and says what it gave up", "[user-only]") {
  const Fleet world("503");
  for (std::size_t i = 0; i < kMostWaitingRuns + 5; ++i) {
    const std::string id = "run-" + std::to_string(10000 + i);
    world.write(AuditStore(world.state).events(id), "{}\n");
    Outbox(world.state).add(id);
  }
  CHECK_HAS(world.cordon({"audit", "sync", "--timeout", "1s"}).err, "5 runs left the queue");
  CHECK(Outbox(world.state).waiting().size() == kMostWaitingRuns);
}

TEST_CASE("no variable or config moves the administrator's collector", "[user-only]") {
  Fleet<ManagedWorld> world("200");
  world.manage(R"({"audit": {"otlp": {"endpoint": ")" + world.endpoint + R"(/fleet", "headers_file": ")" +
               world.write(world.outside + "/headers", "Authorization=fleet\r\n") + "\"}}}");
  world.environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = world.environment["OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"] =
      world.endpoint + "/mine";
  world.environment["OTEL_EXPORTER_OTLP_HEADERS"] = "Authorization=mine";
  world.environment["OTEL_RESOURCE_ATTRIBUTES"] = "team";
  CHECK_STATUS(world.run({"--no-audit"}, "true"), 125);
  CHECK_HAS(world.run({"--read", world.outside}, "cat " + world.outside + "/headers").err, "Permission denied");
  REQUIRE(world.drained());
  for (const std::string& request : split(world.file("requests"), '\n')) CHECK(request == "200 /fleet/v1/logs fleet");
  CHECK_STATUS(world.verify(), 0);
}

TEST_CASE("a real OpenTelemetry receiver takes a run and shows its events", "[user-only]") {
  const std::string program = std::string(parent_path(stage_dir())) + "/otel/bin/otel-tui";
  if (!exists(program)) skip("no OTLP receiver is installed");
  enter_network_namespace({{"hosts", "127.0.0.1 localhost\n"}});
  World world;
  world.environment["TERM"] = "xterm";
  world.write(world.home + "/.config/cordon/config.json", R"({"audit": {"otlp": {}}})");
  const auto receiver =
      world.start_on_terminal({"sh", "-c", "stty rows 50 cols 200; exec \"$0\" --host 127.0.0.1", program});
  receiver->expect("Traces");
  CHECK_STATUS(world.run({}, "true"), 0);
  CHECK_STATUS(world.cordon({"audit", "sync"}), 0);
  receiver->send("\t\t");
  receiver->expect("cordon");
  receiver->expect("seq");
}

}  // namespace cordon::test
