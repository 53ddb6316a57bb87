#include "tests/support/netns.h"
#include "tests/support/python.h"

using namespace cordon;
using namespace cordon::test;

namespace {

const std::string kKey = "real-key-0123456789";

Strings route_flags(NetworkLab& lab, const std::string& more = "", const std::string& key = "env://LAB_KEY") {
  lab.environment["LAB_KEY"] = kKey;
  return lab.profile(R"({"allow_domain": ["other.test"], "credentials": ["lab"], "custom_credentials": {"lab":
      {"upstream": "https://api.test/v1", "env_var": "LAB_KEY", "credential_key": ")" +
                     key + "\"" + more + "}}}");
}

const std::string kCallRoute = R"(curl -sS -H "Authorization: Bearer $LAB_KEY" "$LAB_BASE_URL/models")";

}  // namespace

TEST_CASE("the real key goes to its upstream alone, on one proof of membership") {
  NetworkLab lab;
  CHECK_STATUS(lab.proxied_python(route_flags(lab), python_file("credential/proofs_of_membership.py")), 0);
  std::size_t keyed = 0;
  for (const std::string& line : split(lab.seen(), '\n')) {
    CHECK(contains(line, "Bearer " + kKey) == line.starts_with("GET api.test/v1/"));
    if (contains(line, kKey) && !contains(line, "cordon-phantom")) ++keyed;
  }
  CHECK(keyed == 3);
  CHECK_LACKS(lab.seen(), "refused");
  CHECK_LACKS(lab.record(), kKey);
}

TEST_CASE("a reply that echoes the key is masked, however it is cut up", "[user-only]") {
  NetworkLab lab;
  const Result result = lab.proxied(route_flags(lab), R"(
      for page in echo drip gzip; do curl -si --compressed https://api.test/v1/$page; done)");
  CHECK_HAS(result.out, R"(X-Echo: {"Host": "api.test")");
  CHECK_HAS(result.out, R"("Authorization": "Bearer *******************")");
  CHECK_HAS(result.out, "compressed-response");
  CHECK_LACKS(result.out, "real");
  CHECK_LACKS(result.out, "0123456789");
}

TEST_CASE("each inject mode puts the key where the upstream wants it", "[user-only]") {
  NetworkLab lab;
  const auto call = [&](const std::string& settings, const std::string& arguments) {
    const Result result = lab.proxied(route_flags(lab, settings), "curl -fsS " + arguments);
    CHECK_STATUS(result, 0);
    CHECK_LACKS(result.out, kKey);
    return result.out;
  };
  call(R"(, "inject_header": "X-Key", "credential_format": "k={};")", R"(-H "X-Key: $LAB_KEY" $LAB_BASE_URL/echo)");
  CHECK_HAS(lab.seen(), "('X-Key', 'k=" + kKey + ";')");
  const std::string echoed =
      call(R"(, "inject_mode": "basic_auth", "credential_format": "me:{}")", "-u me:$LAB_KEY $LAB_BASE_URL/echo");
  CHECK_HAS(lab.seen(), "Basic bWU6cmVhbC1rZXktMDEyMzQ1Njc4OQ==");
  CHECK_HAS(echoed, "Basic *****");
  call(R"(, "inject_mode": "query_param", "query_param_name": "key")", R"("$LAB_BASE_URL/echo?key=$LAB_KEY&a=1")");
  CHECK_HAS(lab.seen(), "/v1/echo?a=1&key=" + kKey + " ");
  call(R"(, "inject_mode": "url_path", "path_pattern": "/bot{}/")", "$LAB_BASE_URL/bot$LAB_KEY/echo");
  CHECK_HAS(lab.seen(), "/v1/bot" + kKey + "/echo ");
  CHECK_LACKS(lab.seen() + lab.record(), "cordon-phantom");
}

TEST_CASE("the key is sent only over verified TLS, with a route's own CA honoured", "[user-only]") {
  NetworkLab lab;
  lab.environment["OPENAI_API_KEY"] = kKey;
  lab.environment["OPENAI_BASE_URL"] = "https://uncertified.test/v1";
  CHECK_HAS(lab.proxied({"--credential", "openai"}, "curl -s -u :$OPENAI_API_KEY $OPENAI_BASE_URL/").out, "mismatch");
  lab.environment["OPENAI_BASE_URL"] = "http://api.test/v1";
  CHECK_HAS(lab.proxied({"--credential", "openai"}, "true").err, "unencrypted");
  std::erase_if(lab.environment, [&](const auto& variable) { return variable.second == lab.ca_file; });
  CHECK_HAS(lab.proxied(route_flags(lab), kCallRoute).out, "upstream-tls-failed");
  CHECK_LACKS(lab.seen(), kKey);
  CHECK(lab.proxied(route_flags(lab, R"(, "tls_ca": "~/project/lab-ca.pem")"), kCallRoute).out ==
        "hello from api.test\n");
}

TEST_CASE("keys come from files, 1Password and the keyring, but not from a helper in the project", "[user-only]") {
  NetworkLab lab;
  lab.write(lab.home + "/key.txt",
            "\xEF\xBB\xBF"
            "from-the-file\r\n");
  lab.write(lab.outside + "/bin/op", "#!/bin/sh\nprintf %s \"from-op-$3\"\n", 0755);
  lab.write(lab.outside + "/bin/secret-tool", "#!/bin/sh\nprintf %s \"from-keyring-$3-$5\"\n", 0755);
  lab.write("bin/op", "#!/bin/sh\ntouch '" + lab.outside + "/planted-ran'\n", 0755);
  lab.environment["PATH"] = lab.workspace + "/bin:bin:" + lab.outside + "/bin:" + lab.environment["PATH"];
  for (const auto& [key, sent] : Environment{{"file://~/key.txt", "from-the-file"},
                                             {"op://vault/item/field", "from-op-op://vault/item/field"},
                                             {"lab_key", "from-keyring-cordon-lab_key"}}) {
    CHECK_STATUS(lab.proxied(route_flags(lab, "", key), kCallRoute), 0);
    CHECK_HAS(lab.seen(), "'Bearer " + sent + "'");
  }
  CHECK(!lab.has(lab.outside + "/planted-ran"));
  lab.write(lab.home + "/key.txt", "first-line\r\nX-Injected: 1\n");
  for (const char* key : {"file://~/key.txt", "file://~/missing", "env://UNSET", "vault://x"}) {
    const Result result = lab.proxied(route_flags(lab, "", key), "true");
    CHECK_STATUS(result, 125);
    CHECK_HAS(result.err, "secret-unavailable");
    CHECK_LACKS(result.err, "first-line");
  }
}

TEST_CASE("endpoint rules hold on the base URL and on the intercepted host", "[user-only]") {
  NetworkLab lab;
  Strings flags = route_flags(lab, R"(, "endpoint_policy": {"deny": [{"method": "*", "path": "/repos/secret/**"}]})");
  flags.insert(flags.end(), {"--allow-endpoint", "lab:GET:/v1/repos/*/issues/**"});
  const Result result = lab.proxied_python(flags, python_file("credential/endpoint_rules.py"));
  CHECK_STATUS(result, 0);
  CHECK_HAS(result.err, "--allow-endpoint lab:GET:/v1/refused");
  CHECK_LACKS(lab.seen(), "refused");
}

TEST_CASE("a URL glob intercepts its host, and other hosts stay end to end", "[user-only]") {
  const NetworkLab lab;
  const Strings flags{"--allow-domain", "https://api.test/docs/**", "--allow-domain", "other.test",
                      "--deny-domain",  "api.test/docs/private/**"};
  CHECK_STATUS(lab.proxied_python(flags, python_file("credential/url_glob.py")), 0);
  CHECK_LACKS(lab.seen(), "refused");
  CHECK_LACKS(lab.bare("cat " + lab.root + "/public/*").out, "PRIVATE KEY");
}

TEST_CASE("HTTP 2 passes through a tunnel, and is clearly refused where requests are inspected", "[user-only]") {
  const NetworkLab lab;
  const Result result = lab.proxied_python({"--allow-domain", "other.test", "--allow-domain", "api.test/v1/**"},
                                           python_file("credential/http2.py"));
  CHECK_STATUS(result, 0);
  CHECK_HAS(result.err, "the client speaks only HTTP/2");
}

TEST_CASE("git and the API get the GitHub token", "[user-only]") {
  NetworkLab lab;
  lab.init_git();
  CHECK_STATUS(lab.bare("git clone -q --bare . " + lab.outside + "/repo.git"), 0);
  lab.environment["GH_TOKEN"] = kKey;
  CHECK_STATUS(lab.proxied({"--credential", "github"}, R"(
      git clone -q https://github.com/repo.git copy && git -C copy push -q origin HEAD:refs/heads/new &&
      curl -fsS -H "Authorization: token $GITHUB_TOKEN" https://api.github.com/user)"),
               0);
  CHECK(lab.has(lab.outside + "/repo.git/refs/heads/new"));
  CHECK_HAS(lab.seen(), "Basic eC1hY2Nlc3MtdG9rZW46cmVhbC1rZXktMDEyMzQ1Njc4OQ==");
  CHECK_HAS(lab.seen(), "token " + kKey);
}
