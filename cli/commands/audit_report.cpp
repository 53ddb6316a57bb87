// The page that `cordon audit report` writes.
#include <algorithm>
#include <chrono>
#include <span>

#include <fmt/format.h>

#include "cli/commands/audit.h"
#include "cli/output/activity_words.h"
#include "cli/output/output.h"

namespace cordon {
namespace {

constexpr std::size_t kMostTimelineRows = 5000;  // of refusals, and as many again of other events
constexpr std::size_t kMostTableRows = 500;
constexpr std::size_t kLongestText = 2000;
constexpr std::size_t kBars = 120;

constexpr std::string_view kHead = R"html(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root{color-scheme:light dark;--ink:#1c2330;--soft:#5d6778;--line:#dde1e8;--page:#f6f7f9;--card:#fff;--good:#17703a;--bad:#b3261e;--warn:#8a5a00;--bar:#5b7fc7}
@media(prefers-color-scheme:dark){:root{--ink:#e3e7ee;--soft:#9aa4b5;--line:#313846;--page:#14171d;--card:#1c2029;--good:#62c98a;--bad:#ff8a80;--warn:#e8b95a}}
body{font:15px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--page);max-width:68rem;margin:0 auto;padding:1.5rem 1rem}
h1{font-size:1.35rem;margin:0 0 .3rem}h2{font-size:1.05rem;margin:0 0 .5rem}
section,.tile{background:var(--card);border:1px solid var(--line);border-radius:8px;padding:.9rem 1rem}section{margin:1rem 0}
.tiles{display:grid;grid-template-columns:repeat(auto-fit,minmax(8rem,1fr));gap:1rem;margin-top:1rem}.tile b{display:block;font-size:1.5rem}
table{border-collapse:collapse;width:100%}td,th{text-align:left;vertical-align:top;padding:.25rem .9rem .25rem 0;border-top:1px solid var(--line)}
td.count{text-align:right;min-width:6rem}tr:first-child>*{border-top:0}th,.soft{color:var(--soft);font-weight:400}th,.tight{white-space:nowrap;width:1%}
code{font:13px/1.6 ui-monospace,monospace;overflow-wrap:anywhere}.good{color:var(--good)}.bad{color:var(--bad)}.warn{color:var(--warn)}
svg{width:100%;height:72px;border-bottom:1px solid var(--soft)}rect{fill:var(--bar)}rect.bad{fill:var(--bad)}
.axis{display:flex;justify-content:space-between;font-size:13px;margin-bottom:.8rem}
.lines code{white-space:pre-wrap}.deleted{color:var(--bad)}.added{color:var(--good)}.modified{color:var(--warn)}p.soft{margin:.4rem 0 0}summary{cursor:pointer}
#only:checked~table tr:not(.bad){display:none}
</style>
)html";

std::string html(std::string_view bytes) {
  std::string result;
  for (const char c : clipped(bytes, kLongestText)) {
    const bool is_markup = c == '<' || c == '>' || c == '&' || c == '"' || c == '\'';
    result += is_markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return result;
}

std::string clock_of(std::string_view time) {
  return html(time.size() > 11 ? time.substr(11, 12) : "");
}

std::int64_t milliseconds_of(std::string_view time) {
  if (time.size() < 23) return 0;
  const auto field = [&](std::size_t at, std::size_t length) {
    return static_cast<unsigned>(parse_unsigned(time.substr(at, length)).value_or(0));
  };
  const std::chrono::sys_days day = std::chrono::year(static_cast<int>(field(0, 4))) / std::chrono::month(field(5, 2)) /
                                    std::chrono::day(field(8, 2));
  const std::int64_t hours = std::int64_t{day.time_since_epoch().count()} * 24 + field(11, 2);
  return ((hours * 60 + field(14, 2)) * 60 + field(17, 2)) * 1000 + field(20, 3);
}

std::string verdict(const Verification& verification) {
  const RunCheck& run = verification.runs.front();
  const bool ledger_is_bad = verification.ledger && verification.ledger->finding != Finding::intact;
  const char* colour = ledger_is_bad || run.finding >= Finding::unlisted ? "bad"
                       : run.finding == Finding::intact                  ? "good"
                                                                         : "warn";
  std::string detail = run.finding == Finding::intact ? "signed by key " + short_key_id(run.key_id) : run.detail;
  if (ledger_is_bad) detail += "; the ledger is damaged: " + verification.ledger->detail;
  return fmt::format(R"(<b class="{}">Record {}</b>: {}. <span class="soft">Checked when this page was made, with the )"
                     R"(signer unpinned. The page itself is not signed.</span>)",
                     colour, name_of(run.finding), html(detail));
}

std::string facts(const RunSummary& run) {
  const std::vector<std::pair<const char*, std::string>> rows{
      {"Command", shell_line(run.argv)},
      {"Label", run.label},
      {"Executable", run.executable},
      {"SHA-256", run.executable_sha256},
      {"Workspace", run.workspace},
      {"Started", readable_time(run.started) + " UTC"},
      {"Policy", run.confined ? fmt::format("{}, profile {}, tier {}, Landlock ABI {}", run.mode, run.profile, run.tier,
                                            run.landlock_abi)
                              : run.mode + ", UNCONFINED"},
      {"Guarantees", join(run.guarantees, ", ")},
      {"Waived", join(run.waived, ", ")}};
  std::string table;
  for (const auto& [name, value] : rows) {
    if (!value.empty()) table += fmt::format("<tr><th>{}</th><td><code>{}</code></td></tr>\n", name, html(value));
  }
  return "<section><h2>The run</h2><table>\n" + table + "</table></section>\n";
}

std::string tiles(const RunSummary& run, const Activity& activity) {
  const auto tile = [](const std::string& value, const std::string& name) {
    return fmt::format(R"(<div class="tile"><b>{}</b><span class="soft">{}</span></div>)", value, name);
  };
  const auto count_tile = [&](std::uint64_t count, const char* one, const char* several) {
    return tile(std::to_string(count), count == 1 ? one : several);
  };
  std::uint64_t refused = 0;
  for (const Tally* tally : {&run.denials, &run.hosts, &run.tools}) {
    for (const auto& [name, row] : tally->rows) refused += row.routine ? 0 : row.refused;
  }
  return R"(<div class="tiles">)" +
         tile(outcome_of(run), run.duration_ms ? "after " + readable_duration(*run.duration_ms) : "no end recorded") +
         count_tile(activity.commands.size(), "command", "commands") +
         count_tile(activity.project_files.size() + activity.other_files.size(), "file changed", "files changed") +
         count_tile(run.hosts.total, "network request", "network requests") + tile(std::to_string(refused), "refused") +
         "</div>\n";
}

std::string folded(const std::string& line) {
  return line.empty() ? "" : R"(<p class="soft">)" + html(line) + "</p>";
}

std::string boxed(std::string_view title, const std::string& rows, std::uint64_t more, const std::string& after) {
  return fmt::format("<section><h2>{}</h2><table>\n{}</table>{}{}</section>\n", title, rows,
                     folded(more > 0 ? fmt::format("And {} more.", more) : ""), after);
}

std::string commands(const Activity& activity, const RunSummary& run) {
  constexpr std::size_t kMostLines = 40;
  if (activity.commands.empty() && activity.programs.total == 0) return "";
  const std::size_t shown = std::min(activity.commands.size(), kMostTimelineRows);
  std::string rows;
  for (const auto& [time, text, cwd, truncated] : std::span(activity.commands).first(shown)) {
    Strings lines = split(text, '\n');
    if (lines.size() > kMostLines || truncated) {
      lines.resize(std::min(lines.size(), kMostLines));
      lines.emplace_back("...");
    }
    for (std::string& line : lines) line = html(line);
    rows += fmt::format(R"(<tr><td class="tight soft"><code>{}</code></td><td class="lines"><code>{}</code></td>)"
                        R"(<td class="soft">{}</td></tr>{})",
                        clock_of(time.substr(0, 19)), join(lines, "\n"),
                        cwd == run.cwd ? "" : "in " + html(project_path(cwd, run)), '\n');
  }
  return boxed("Commands", rows, activity.commands.size() - shown, folded(programs_line(activity.programs)));
}

std::string files(std::string_view title, const std::vector<Activity::File>& changed, const RunSummary& run,
                  const std::string& after) {
  if (changed.empty() && after.empty()) return "";
  const std::size_t shown = std::min(changed.size(), kMostTableRows);
  std::string rows;
  for (const auto& [path, fate] : std::span(changed).first(shown)) {
    rows += fmt::format(R"(<tr><td class="tight {0}">{0}</td><td><code>{1}</code></td></tr>{2})", fate_name(fate),
                        html(project_path(path, run)), '\n');
  }
  return boxed(title, rows, changed.size() - shown, after);
}

std::string section(std::string_view title, const Tally& tally) {
  if (tally.total == 0) return "";
  std::string table;
  std::size_t rows = 0;
  std::uint64_t more = tally.unlisted;
  for (const auto& [name, row] : rows_by_gravity(tally)) {
    if (++rows > kMostTableRows) {
      more += row.count;
      continue;
    }
    const std::string count = row.refused > 0 ? fmt::format(R"(<span class="bad">{} refused</span>)", row.refused) : "";
    const std::string allowed = row.count > row.refused ? std::to_string(row.count - row.refused) : "";
    table +=
        fmt::format(R"(<tr><td><code>{}</code></td><td class="soft">{}</td><td class="tight count">{}{}{}</td></tr>{})",
                    html(name), html(row.note), allowed, allowed.empty() || count.empty() ? "" : ", ", count, '\n');
  }
  return boxed(title, table, more, folded(routine_line(tally)));
}

struct Bar {
  std::uint64_t all = 0;
  std::uint64_t refused = 0;
};

std::string chart(const std::array<Bar, kBars>& bars) {
  const std::uint64_t tallest = std::max<std::uint64_t>(std::ranges::max(bars, {}, &Bar::all).all, 1);
  std::string svg = fmt::format(
      R"(<svg viewBox="0 0 {} 100" preserveAspectRatio="none" role="img" aria-label="Events over time">)", kBars * 10);
  for (std::size_t i = 0; i < kBars; ++i) {
    for (const auto& [count, style] : {std::pair(bars[i].all, ""), std::pair(bars[i].refused, "bad")}) {
      if (count == 0) continue;
      const std::uint64_t height = std::max<std::uint64_t>(100 * count / tallest, 5);
      svg +=
          fmt::format(R"(<rect class="{}" x="{}" y="{}" width="8" height="{}"/>)", style, 10 * i, 100 - height, height);
    }
  }
  return svg + "</svg>\n";
}

std::string timeline(const AuditStore& store, const RunSummary& run) {
  const std::int64_t begin = milliseconds_of(run.started);
  const std::int64_t span = std::max<std::int64_t>(milliseconds_of(run.last_event_time) - begin, 1);
  std::array<Bar, kBars> bars{};
  std::array<std::size_t, 2> listed{};
  std::uint64_t left_out = 0;
  std::string table;
  for_each_event(store, run.id, [&](std::string_view line) {
    const EventView event = view_event(line);
    const std::int64_t elapsed = std::clamp<std::int64_t>(milliseconds_of(event.time) - begin, 0, span);
    Bar& bar = bars.at(static_cast<std::size_t>(elapsed) * (kBars - 1) / static_cast<std::size_t>(span));
    ++bar.all;
    bar.refused += event.refused ? 1 : 0;
    if (++listed.at(event.refused ? 1 : 0) > kMostTimelineRows && event.type != "end") {
      ++left_out;
      return;
    }
    table += fmt::format(R"(<tr{}><td class="tight soft">{}</td><td class="tight soft"><code>{}</code></td>)"
                         R"(<td class="tight">{}</td><td><code>{}</code></td></tr>{})",
                         event.refused ? R"( class="bad")" : "", event.seq, clock_of(event.time), html(event.type),
                         html(event.text), '\n');
  });
  const std::string rest = left_out == 0 ? ""
                                         : fmt::format(R"(<p class="soft">{} are left out; <code>cordon audit show )"
                                                       R"(--events</code> lists all.</p>)",
                                                       counted(left_out, "event"));
  return fmt::format(
      R"(<section><h2>Timeline</h2>{}<div class="axis soft"><span>{}</span><span>UTC</span><span>{}</span></div>)"
      R"(<details><summary>Every event</summary><input type="checkbox" id="only"> <label for="only">Only what was refused</label>)"
      "<table>\n{}</table>{}</details></section>\n",
      chart(bars), clock_of(run.started), clock_of(run.last_event_time), table, rest);
}

}  // namespace

std::string audit_report_html(const AuditStore& store, const RunSummary& run, const Verification& verification) {
  const Activity activity = read_activity(store, run);
  std::string folds;
  for (const Activity::Fold& fold : activity.folds) folds += folded(fold_line(fold, HostEnv{}));
  return fmt::format("{0}<title>cordon run {1}</title></head><body>\n<h1>cordon run {1}</h1><div>{2}</div>\n", kHead,
                     html(run.id), verdict(verification)) +
         tiles(run, activity) + commands(activity, run) + files("Files changed", activity.project_files, run, folds) +
         files("Files changed outside the project", activity.other_files, run, "") +
         section("Network requests", run.hosts) + section("Tool launches", run.tools) +
         section("Done for git with your keys", run.git) + section("Denials", run.denials) +
         section("Grants, approvals, limits and URLs", run.others) + facts(run) + timeline(store, run) +
         "</body></html>\n";
}

}  // namespace cordon
