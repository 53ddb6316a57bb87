#include "supervisor/open_url.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "base/channel.h"
#include "base/confine.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/rules/host.h"

namespace cordon {
namespace {

constexpr std::size_t kLongestUrl = 8192;
constexpr int kPatienceMilliseconds = 1000;

// What a browser and this parser read alike.
bool is_plain_url(std::string_view url) {
  return url.size() <= kLongestUrl && std::ranges::all_of(url, [](char c) {
           return c > ' ' && c < '\x7f' && std::string_view("\\\"`<>").find(c) == std::string_view::npos;
         });
}

// $BROWSER is a list of commands, in which %s stands for the URL.
Strings browser_argv(const HostEnv& host, const Writable& writable, const std::string& url) {
  for (const std::string& command : split(host.get("BROWSER") + ":xdg-open:wslview", ':')) {
    Strings argv = exists(command) ? Strings{command} : split(command, ' ');
    if (argv.empty()) continue;
    const std::string search_path = contains(argv[0], "/") ? std::string(parent_path(argv[0])) : host.get("PATH");
    const auto program = find_trusted_program(std::string(base_name(argv[0])), search_path, writable);
    if (!program) continue;
    argv[0] = *program;
    if (std::ranges::count(argv, "%s") == 0) argv.emplace_back("%s");
    std::ranges::replace(argv, std::string("%s"), url);
    return argv;
  }
  return {};
}

// The shell ends at once, and its subshell writes the browser's exit status to `report`.
pid_t spawn_shell(Strings argv, const Environment& environment, int report) {
  argv.insert(argv.begin(), {"/bin/sh", "-c", R"(("$@" >/dev/null; echo $?) &)", "sh"});
  try {
    return spawn_subprocess({.argv = std::move(argv), .environment = environment, .own_session = true}, report,
                            open_path("/dev/null", O_WRONLY).get());
  } catch (const Error&) {
    return -1;
  }
}

// A browser must outlive the run, whose end kills every descendant. So it is orphaned while this is no subreaper.
bool start_detached(const Strings& argv, const Environment& environment) {
  Pipe report = make_pipe();
  int subreaper = 0;
  ::prctl(PR_GET_CHILD_SUBREAPER, &subreaper);
  ::prctl(PR_SET_CHILD_SUBREAPER, 0);
  const pid_t shell = spawn_shell(argv, environment, report.write.get());
  while (shell > 0 && ::waitpid(shell, nullptr, 0) < 0 && errno == EINTR) {
  }
  ::prctl(PR_SET_CHILD_SUBREAPER, subreaper);
  report.write.reset();
  // An opener with no display fails at once, and the agent should then show the URL instead.
  pollfd ended{report.read.get(), POLLIN, 0};
  char status = 0;
  return ::poll(&ended, 1, kPatienceMilliseconds) <= 0 || (::read(ended.fd, &status, 1) == 1 && status == '0');
}

}  // namespace

UrlVerdict open_url_verdict(const OpenUrlRules& settings, std::string_view url) {
  const std::string_view address = url.substr(0, url.find('#'));
  const auto parsed = is_plain_url(url) ? Url::parse(address) : std::nullopt;
  if (!parsed || !parsed->userinfo.empty()) return {{.rule = Rule::bad_url, .reason = "not a plain http or https URL"}};
  const auto is_listed = [&](const std::string& origin) {
    const auto listed = Url::parse(origin);
    return listed && listed->target == "/" && listed->origin() == parsed->origin();
  };
  if (!std::ranges::any_of(settings.allow_origins, is_listed) &&
      !(settings.allow_localhost && parsed->server.host.is_local())) {
    return {{.rule = Rule::origin_not_allowed, .reason = parsed->origin() + " is not in open_urls.allow_origins"}};
  }
  return {{.allowed = true, .rule = Rule::origin_allowed, .reason = "an allowed origin"},
          parsed->origin() + parsed->target + std::string(url.substr(address.size()))};
}

UrlOpener::UrlOpener(OpenUrlRules settings, HostEnv host, Writable writable)
    : settings_(std::move(settings)), host_(std::move(host)), writable_(std::move(writable)) {}

Verdict UrlOpener::open(std::string_view url) {
  UrlVerdict checked;
  run_confined([&] { checked = open_url_verdict(settings_, url); });
  if (!checked.verdict.allowed) return checked.verdict;
  const std::lock_guard lock(mutex_);
  if (opened_ == kMostUrls)
    return {.rule = Rule::too_many_urls, .reason = "a run may open " + counted(kMostUrls, "URL")};
  ++opened_;
  const Strings argv = browser_argv(host_, writable_, checked.url);
  Environment environment = host_.variables;
  environment["PATH"] = trusted_search_path(host_.get("PATH"), writable_);
  environment.erase("BROWSER");  // xdg-open would try the entries that were passed over
  if (!argv.empty() && start_detached(argv, environment)) return checked.verdict;
  return {.rule = Rule::no_browser,
          .reason = "the host could not start a browser: set BROWSER, or open the URL by hand"};
}

std::function<int(const Requester&, const Strings&)> url_shim_handler(const Policy& policy, const HostEnv& host,
                                                                      const Writable& writable, RunLog& log) {
  const auto opener = std::make_shared<UrlOpener>(policy.open_urls, host, writable);
  return [opener, &policy, &log](const Requester& requester, const Strings& arguments) {
    if (arguments.size() != 1) throw Error("usage", "in a sandbox, xdg-open takes one URL", "", kExitDenied);
    const std::string url = arguments[0].substr(0, kLongestUrl + 1);
    const Verdict verdict = requester.policy == &policy
                                ? opener->open(url)
                                : Verdict{.rule = Rule::origin_not_allowed, .reason = "a tool cannot open URLs"};
    log.record(Event("open_url")
                   .url("url", url)
                   .flag("allowed", verdict.allowed)
                   .text("rule", rule_name(verdict.rule))
                   .number("pid", requester.pid));
    if (verdict.allowed) return 0;
    log.summarise(requester.policy->name, {Operation::browse, url.substr(0, url.find_first_of("?#")), verdict});
    throw Error("url-not-opened", "the URL was not opened: " + verdict.reason, "", kExitDenied);
  };
}

}  // namespace cordon
