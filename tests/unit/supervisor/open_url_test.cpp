#include "supervisor/open_url.h"

#include "tests/support/world.h"

namespace cordon::test {

TEST_CASE("only a listed origin may be opened") {
  OpenUrlRules settings{.allow_origins = {"https://login.test", "https://port.test:8443/"}};
  const auto opened = [&](const std::string& url) { return open_url_verdict(settings, url).url; };
  CHECK(opened("HTTPS://Login.Test:443/a?b=c#d") == "https://login.test/a?b=c#d");
  CHECK(opened("https://port.test:8443") == "https://port.test:8443/");
  for (const char* url :
       {"http://login.test/", "https://login.test:444/", "https://login.test.evil.test/", "https://a.login.test/",
        "https://login.test@evil.test/", "https://evil.test@login.test/", "https://evil.test\\.login.test/",
        "https://evil.test#https://login.test", "https://login.test/a b", "https://login.test/\x1b",
        "file:///etc/passwd", "--new-window", "", "http://localhost:8000/"}) {
    INFO(url);
    CHECK_FALSE(open_url_verdict(settings, url).verdict.allowed);
  }
  CHECK(opened("https://login.test/" + std::string(9000, 'a')).empty());
  settings.allow_localhost = true;
  CHECK(opened("http://localhost:8000/") == "http://localhost:8000/");
}

TEST_CASE("a browser that the sandbox could write is passed over and openings are bounded") {
  World world;
  world.environment["BROWSER"] =
      world.write("planted", "#!/bin/sh\necho planted >> " + world.outside + "/log\n", 0755) + ":" +
      world.write(world.outside + "/browser", "#!/bin/sh\necho \"$@\" >> ${0%/*}/log\n", 0755) + " --tab %s";
  UrlOpener opener({.allow_origins = {"https://login.test"}}, {.variables = world.environment},
                   [&](const std::string& path) { return path.starts_with(world.workspace); });
  CHECK(opener.open("https://login.test/a").allowed);
  CHECK(eventually([&] { return world.has(world.outside + "/log"); }));
  CHECK(world.read(world.outside + "/log") == "--tab https://login.test/a\n");
  for (std::size_t i = 1; i < UrlOpener::kMostUrls; ++i) CHECK(opener.open("https://login.test/").allowed);
  CHECK(opener.open("https://login.test/").rule == Rule::too_many_urls);
}

}  // namespace cordon::test
