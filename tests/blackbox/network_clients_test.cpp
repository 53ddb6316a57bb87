#include "base/path.h"
#include "tests/support/netns.h"
#include "tests/support/python.h"

using namespace cordon;
using namespace cordon::test;

namespace {

const Strings kAllowApi{"--allow-domain", "api.test"};
const std::string kKey = "real-key-0123456789";

// Runs `script`, which reaches $HOST, for an unlisted host that is up and then for the allowed one.
Result refused_then_allowed(NetworkLab& lab, const std::string& script, const std::string& refusal) {
  const Result refused = lab.run(kAllowApi, "HOST=other.test\n" + script);
  CHECK(refused.status != 0);
  CHECK_HAS(refused.out + refused.err, refusal);
  CHECK_HAS(refused.err, "--allow-domain other.test");
  CHECK_LACKS(lab.seen(), "other.test");
  CHECK_LACKS(lab.seen(), "192.0.2.11");
  Result allowed = lab.run(kAllowApi, "HOST=api.test\n" + script);
  CHECK_STATUS(allowed, 0);
  CHECK_LACKS(allowed.err, "--allow-domain");
  return allowed;
}

}  // namespace

TEST_CASE("curl reaches an allowed host alone, with or without the proxy variables", "[guarantee]") {
  NetworkLab lab;
  std::string flags;
  std::string refusal = "403";
  SECTION("with them") {}
  SECTION("without them") {
    flags = "--noproxy '*'";
    refusal = "Could not resolve host";
  }
  CHECK(refused_then_allowed(lab, "curl -fsS " + flags + " https://$HOST/", refusal).out == "hello from api.test\n");
  CHECK_HAS(lab.record(), R"("allowed":true,"operation":"connect","target":"api.test:443")");
}

TEST_CASE("a client that follows the proxy variables reaches the sandbox's server at the host's own address") {
  NetworkLab lab;
  lab.write("own.py", R"(import http.server, threading, urllib.request
server = http.server.HTTPServer(("127.0.1.1", 0), http.server.SimpleHTTPRequestHandler, bind_and_activate=False)
server.socket.bind(server.server_address)
server.server_activate()
threading.Thread(target=server.serve_forever, daemon=True).start()
print(urllib.request.urlopen("http://%s:%d/" % server.socket.getsockname()).status)
)");
  CHECK(lab.run(kAllowApi, "python3 own.py").out == "200\n");
}

TEST_CASE("git clones from and pushes to an allowed host alone", "[user-only]") {
  NetworkLab lab;
  lab.init_git();
  CHECK_STATUS(lab.bare("git clone -q --bare . " + lab.outside + "/repo.git"), 0);
  refused_then_allowed(lab, R"(git clone -q https://$HOST/repo.git $TMPDIR/copy && cd $TMPDIR/copy &&
      head -c 3000000 /dev/urandom > big && git add big && git commit -qm big && git push -q)",
                       "403");
  CHECK(lab.bare("git -C " + lab.outside + "/repo.git log -1 --format=%s").out == "big\n");
  const Result push = lab.run(kAllowApi, "git push https://other.test/repo.git HEAD:refs/heads/leak");
  CHECK_HAS(push.err, "403");
  CHECK(!lab.has(lab.outside + "/repo.git/refs/heads/leak"));
}

TEST_CASE("npm installs from an allowed registry alone", "[user-only]") {
  need_program("npm");
  NetworkLab lab;
  lab.write(lab.outside + "/package/package.json", R"({"name": "tiny", "version": "1.0.0"})");
  lab.write(lab.outside + "/files/tiny", R"({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions":
      {"1.0.0": {"name": "tiny", "version": "1.0.0", "dist": {"tarball": "https://api.test/tiny.tgz"}}}})");
  CHECK_STATUS(lab.bare("cd " + lab.outside + " && tar czf files/tiny.tgz package"), 0);
  lab.write("package.json", "{}");
  lab.environment["npm_config_https_proxy"] = "http://127.0.0.1:3128";
  const std::string install =
      "npm install --no-audit --no-update-notifier --fetch-retries 0 --cafile lab-ca.pem --registry https://$HOST tiny";
  // Debian 13's own npm sends no login to any proxy.
  if (!canonical_path(need_program("npm")).starts_with("/usr/share/nodejs/")) {
    refused_then_allowed(lab, install, "403");
  } else {
    refused_then_allowed(lab, "unset https_proxy HTTPS_PROXY http_proxy HTTP_PROXY; " + install, "ENOTFOUND");
  }
  CHECK(lab.has("node_modules/tiny/package.json"));
}

TEST_CASE("Python reaches an allowed host alone, and its error names the flag", "[user-only]") {
  NetworkLab lab;
  const Result result = refused_then_allowed(
      lab, R"py(python3 -c "import urllib.request as u; print(u.urlopen('https://$HOST/').read())")py",
      "Tunnel connection failed: 403 cordon refused other.test:443");
  CHECK_HAS(result.out, "hello from api.test");
}

TEST_CASE("Node fetch reaches an allowed host alone", "[user-only]") {
  need_program("node");
  NetworkLab lab;
  const Result result = refused_then_allowed(
      lab, R"js(node -e "fetch('https://$HOST/').then(r => r.text()).then(console.log)")js", "ENOTFOUND");
  CHECK_HAS(result.out, "hello from api.test");
}

TEST_CASE("ssh reaches an allowed host alone", "[user-only]") {
  for (const char* program : {"ssh", "sshd", "ssh-keygen"}) need_program(program);
  if (::geteuid() == 0) skip("as root, sshd needs more users than the namespace has");
  NetworkLab lab;
  CHECK_STATUS(lab.bare("ssh-keygen -qt ed25519 -N '' -f login && cp login login.pub " + lab.outside), 0);
  lab.write(lab.outside + "/sshd_config",
            "HostKey " + lab.outside + "/login\nAuthorizedKeysFile " + lab.outside + "/login.pub\nStrictModes no\n");
  const Result result = refused_then_allowed(
      lab, "ssh -F /dev/null -i login -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null $HOST echo logged in",
      "Could not resolve hostname");
  CHECK(result.out == "logged in\n");
}

TEST_CASE("a plain socket client reaches listed names, ports and addresses, and no others", "[guarantee]") {
  const NetworkLab lab;
  const Strings flags{"--allow-domain", "api.test:7",     "--allow-domain", "six.test",
                      "--allow-domain", "second.test",    "--allow-domain", "192.0.2.11:7",
                      "--allow-domain", "localhost:8080", "--allow-domain", "[2001:db8::10]:7"};
  CHECK_STATUS(lab.python(flags, python_file("network_clients/plain_sockets.py")), 0);
  CHECK_LACKS(lab.seen(), "port 25");
  CHECK_HAS(lab.record(), R"("allowed":false,"operation":"connect","target":"api.test:25")");
  CHECK_HAS(lab.record(), "server-name-mismatch");
}

TEST_CASE("loopback keeps working beside the proxy variables, for own, open and listed ports") {
  const NetworkLab lab;
  const Result result =
      lab.python({"--allow-domain", "localhost:8080", "--open-port", "7"}, python_file("network_clients/loopback.py"));
  CHECK_STATUS(result, 0);
  CHECK_HAS(result.err, "--open-port 80");
  CHECK_LACKS(lab.seen(), "port 80\n");
}

TEST_CASE("a sandbox uses a key and a corporate proxy without being able to read either secret") {
  NetworkLab lab;
  lab.write("token.txt", "file-key-0123456789\n");
  lab.environment["LAB"] = kKey;
  Strings flags = lab.profile(R"({"credentials": ["lab", "filed"], "custom_credentials": {
      "lab": {"upstream": "https://api.test", "credential_key": "env://LAB"},
      "filed": {"upstream": "https://other.test", "credential_key": "file://~/project/token.txt"}}})");
  flags.insert(flags.end(), {"--upstream-proxy", "http://corp:parent%20p%40ssword@127.0.0.1:3128"});
  const Result result = lab.run(flags, R"(
      curl -fsS -H "Authorization: Bearer $LAB" $LAB_BASE_URL/base && curl -fsS --noproxy '*' https://other.test/direct
      env; cat token.txt /proc/$PPID/environ /proc/$PPID/cmdline "${SSL_CERT_FILE%/*}"/*)");
  CHECK(result.out.starts_with("hello from api.test\nhello from other.test\n"));
  CHECK_HAS(result.out, "LAB=cordon-phantom-");
  CHECK_HAS(lab.seen(), "Bearer " + kKey);
  CHECK_HAS(lab.seen(), "Bearer file-key-0123456789");
  CHECK_HAS(lab.seen(), "parent CONNECT other.test:443");
  for (const char* secret : {"key-0123456789", "ssword"})
    CHECK(!contains(result.out + result.err + lab.record(), secret));
}

TEST_CASE("common clients trust an intercepted host", "[user-only]") {
  need_program("node");
  NetworkLab lab;
  lab.environment["GITHUB_TOKEN"] = kKey;
  Strings flags{"--credential", "github"};
  SECTION("with the network otherwise closed") {
    CHECK_STATUS(lab.run(flags, R"js(node -e "fetch('https://api.github.com/node').then(r => r.text())")js"), 0);
    CHECK_HAS(lab.seen(), "Bearer " + kKey);
  }
  SECTION("with the network open") {
    flags.emplace_back("--allow-net");
    CHECK_STATUS(lab.run(flags, "curl -fsS https://other.test/ && curl -fsS --noproxy '*' https://other.test/"), 0);
  }
  CHECK_HAS(lab.python(flags, "import urllib.request as u; print(u.urlopen('https://api.github.com/echo').read())").out,
            "Bearer *****");
}

TEST_CASE("flags override a profile's hosts, and a mapped secret is handed over", "[user-only]") {
  NetworkLab lab;
  const auto status_with = [&](const std::string& flag, const std::string& host) {
    Strings flags = lab.profile(R"({"allow_domain": ["api.test"]})");
    flags.push_back(flag);
    return lab.run(flags, "curl -fsS https://" + host).status;
  };
  CHECK(status_with("--block-net", "api.test") != 0);
  CHECK(lab.seen().empty());
  CHECK(status_with("--silent", "api.test") == 0);
  CHECK(status_with("--silent", "other.test") != 0);
  CHECK(status_with("--allow-net", "other.test") == 0);
  CHECK_HAS(lab.run({"--block-net", "--allow-domain", "api.test"}, "true").err, "conflicting-flags");
  const std::string source = "file://" + lab.write(lab.outside + "/key", kKey + "\n");
  CHECK(lab.run({"--env-credential-map", source, "DB_PASSWORD"}, "echo $DB_PASSWORD").out == kKey + "\n");
}

TEST_CASE("ten thousand requests are all recorded, and nothing is printed over the command", "[user-only]") {
  const NetworkLab lab;
  const std::string script = "echo begin; curl -fsS -I 'http://api.test:81/[1-10000]' > /dev/null; echo end";
  const Result result = lab.start_on_terminal(run_argv(kAllowApi, {"sh", "-c", script}))->wait();
  CHECK_HAS(result.out, "begin\r\nend\r\n");
  const Strings events = split(lab.record(), '\n');
  CHECK(std::ranges::count_if(
            events, [](const std::string& line) { return contains(line, R"("operation":"HEAD")"); }) == 10000);
  CHECK_STATUS(lab.cordon({"audit", "verify", "--last"}), 0);
}

TEST_CASE("the footer names a host that could not be reached, and the tool that was refused one", "[user-only]") {
  const NetworkLab lab;
  const Result failed = lab.run({"--allow-domain", "api.test", "--upstream-proxy", "corp:wrong@127.0.0.1:3128"},
                                "curl -s https://api.test/");
  CHECK_HAS(failed.err,
            "could not be reached\n  connect  api.test:443: the upstream proxy 127.0.0.1:3128 wants a valid");
  CHECK_HAS(lab.cordon({"audit", "show", "--last"}).out, "upstream-proxy-refused");
  const Strings flags{"--profile", lab.write(lab.root + "/p.json", R"({"command_policies": {"commands":
    {"curl": {"sandbox": {"network": {"allow_domain": ["api.test"]}}}}}})")};
  const Result refused = lab.run(flags, "curl -s http://api.test/ http://other.test/");
  CHECK_HAS(refused.out, "hello from api.test");
  CHECK_HAS(refused.out, "widen the policy of the tool curl");
  CHECK_HAS(refused.err, "other.test:80, by curl");
  CHECK_LACKS(refused.out + refused.err, "--allow-domain");
}

TEST_CASE("an encoded slash passes only where every path is allowed", "[user-only]") {
  const NetworkLab lab;
  const auto fetch = [&](const Strings& flags, const std::string& path) {
    return lab.run(flags, "curl -s --path-as-is http://api.test" + path).out;
  };
  CHECK_HAS(fetch({"--allow-domain", "GET http://api.test/**"}, "/@scope%2fname"), "hello from api.test");
  CHECK_HAS(fetch({"--allow-domain", "http://api.test/**"}, "/a%2f..%2fb"), "ambiguous-path");
  CHECK_HAS(fetch({"--allow-domain", "http://api.test/a/**"}, "/a/b%2fc"), "ambiguous-path");
  CHECK_HAS(fetch({"--allow-domain", "http://api.test/**", "--deny-domain", "api.test/a/b"}, "/a%2fb"),
            "ambiguous-path");
}
