#include "audit/read/summary.h"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "audit/chain.h"
#include "audit/encoding.h"
#include "base/error.h"
#include "base/file.h"
#include "base/path.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

std::string text(const Json& event, const char* key) {
  return text_member(event, key);
}

std::string bracketed(const std::string& words) {
  return words.empty() ? "" : " (" + words + ")";
}

bool was_refused(const Json& event) {
  const std::string type = text(event, "type");
  return type == "denial" || type == "limit" || member(event, "allowed") == false || member(event, "approved") == false;
}

std::uint64_t count_of(const Json& event) {
  if (!flag_member(event, "folded")) return 1;
  return static_cast<std::uint64_t>(std::max<std::int64_t>(number_member(event, "count"), 0));
}

std::string host_of(const Json& event) {
  const std::string host = text(event, "host");
  return fmt::format("{}:{}", contains(host, ":") ? "[" + host + "]" : host, number_member(event, "port"));
}

std::string action_of(const Json& event) {
  return text(event, "operation") + " " + text(event, "target");
}

std::string kind_of(const Json& refusal) {
  return text(refusal, "rule") + " " + text(refusal, "origin");
}

std::string grant_words(const std::string& type, const Json& event) {
  const std::string value = text(event, "value");
  const std::string what =
      event.contains("flag") ? text(event, "flag") + (value.empty() ? "" : " " + shell_word(value)) : "an approval";
  return (type == "grant" ? "allowed " : "revoked ") + what + bracketed(text(event, "scope"));
}

std::string every_field(const Json& event) {
  Strings fields;
  for (const auto& item : event.items()) {
    const std::string& key = item.key();
    if (key == "seq" || key == "time" || key == "type" || key == "salt" || key == "prev") continue;
    fields.push_back(key + "=" + bytes_from_json(item.value()).value_or(item.value().dump()));
  }
  return join(fields, " ");
}

std::string words_for(const std::string& type, const Json& event) {
  const std::string verdict = was_refused(event) ? "refused " : "";
  if (type == "start") return shell_line(list_member(event, "argv")) + " in " + text(event, "cwd");
  if (type == "policy") {
    const Json& policy = member(event, "policy");
    return text(policy, "mode") + ", profile " + text(policy, "profile");
  }
  if (type == "executable") return text(event, "path") + " sha256:" + text(event, "sha256");
  if (type == "denial") return action_of(event) + bracketed(text(event, "rule"));
  if (type == "exec") {
    if (flag_member(event, "folded")) return text(event, "path");
    return event.contains("script") ? text(event, "script") : shell_line(list_member(event, "argv"));
  }
  if (type == "grant" || type == "revoke") return grant_words(type, event);
  if (type == "agent_hooks") return text(event, "agent") + bracketed(text(event, "error"));
  if (type == "settled") return counted(member(event, "gone").size(), "path") + " gone at the end";
  if (type == "change") return text(event, "operation") + " " + text(event, "path");
  if (type == "network") {
    const std::string request = event.contains("target") ? action_of(event) : host_of(event);
    return verdict + std::string(trim(request)) + bracketed(text(event, event.contains("error") ? "reason" : "rule"));
  }
  if (type == "tool") {
    return verdict + shell_line(list_member(event, "argv")) +
           bracketed(text(event, "tool") + ", for " + text(event, "caller"));
  }
  if (type == "tool_exit")
    return fmt::format("{} ended with status {}", text(event, "tool"), number_member(event, "exit_status"));
  if (type == "approval") {
    return (verdict.empty() ? "approved " : verdict) + action_of(event) +
           bracketed(text(event, "scope") + ", by " + text(event, "backend"));
  }
  if (type == "limit") return "reached the limit " + text(event, "limit");
  if (type == "open_url") return verdict + "open " + text(event, "url");
  if (type == "git_sign") return "signed the " + text(event, "kind") + " " + shell_word(text(event, "subject"));
  if (type == "git_push") return "sent " + join(list_member(event, "refs"), ", ") + " to " + text(event, "remote");
  if (type == "git_remote") return text(event, "program") + " on " + text(event, "remote");
  if (type == "end") return fmt::format("exit status {}", number_member(event, "exit_status"));
  return every_field(event);
}

void add_start(RunSummary& run, const Json& event) {
  run.label = text(event, "session_label");
  run.started = text(event, "time");
  run.argv = list_member(event, "argv");
  run.executable = text(event, "executable");
  run.cwd = text(event, "cwd");
  run.workspace = text(event, "workspace");
}

void add_policy(RunSummary& run, const Json& policy) {
  run.policy_json = policy.dump();
  run.profile = text(policy, "profile");
  run.mode = text(policy, "mode");
  run.tier = text(policy, "tier");
  run.confined = member(policy, "confined") != false;
  run.landlock_abi = number_member(policy, "landlock_abi");
  run.guarantees = list_member(policy, "guarantees");
  run.waived = list_member(policy, "waived");
}

void add_event(RunSummary& run, const Json& event) {
  const std::string type = text(event, "type");
  const bool refused = was_refused(event);
  ++run.event_count;
  if (event.contains("time")) run.last_event_time = text(event, "time");
  if (type == "start") add_start(run, event);
  if (type == "policy") add_policy(run, member(event, "policy"));
  if (type == "executable") run.executable_sha256 = text(event, "sha256");
  if (type == "change") run.changes.add(text(event, "path"), 1, false, text(event, "operation"));
  if (type == "network")
    run.hosts.add(host_of(event), count_of(event), refused, text(event, refused ? "rule" : "error"),
                  refused ? kind_of(event) : "");
  if (type == "tool") run.tools.add(text(event, "tool"), 1, refused);
  if (type == "denial")
    run.denials.add(action_of(event), count_of(event), true, text(event, "rule"), kind_of(event),
                    flag_member(event, "routine"));
  if (type.starts_with("git_")) run.git.add(words_for(type, event), 1, false, "", type);
  if (type == "approval" || type == "grant" || type == "revoke" || type == "limit" || type == "open_url")
    run.others.add(words_for(type, event), 1, refused);
  if (type == "end") {
    run.exit_status = static_cast<int>(number_member(event, "exit_status"));
    run.duration_ms = number_member(event, "duration_ms");
  }
}

}  // namespace

EventView view_event(std::string_view line) {
  const Json event = parse_object(line);
  if (event.is_null()) return {.seq = -1, .type = "damaged", .text = std::string(line.substr(0, 200))};
  EventView view{.seq = number_member(event, "seq"), .time = text(event, "time"), .type = text(event, "type")};
  view.text = words_for(view.type, event);
  view.refused = was_refused(event);
  if (flag_member(event, "folded")) view.text += ", " + counted(count_of(event), "more time") + ", folded";
  return view;
}

void Tally::add(const std::string& name, std::uint64_t count, bool refused, const std::string& note,
                const std::string& kind, bool routine) {
  total += count;
  if (!rows.contains(name)) {
    const bool has_room = kind_sizes.size() < kMostRows && ++kind_sizes[kind] <= kRoomOfEachKind;
    if (rows.size() >= kMostRows && !has_room) {
      unlisted += count;
      return;
    }
  }
  Row& row = rows.try_emplace(name, Row{.kind = kind, .routine = routine}).first->second;
  row.count += count;
  if (refused) row.refused += count;
  if (row.note.empty()) row.note = note;
}

void for_each_event(const AuditStore& store, const std::string& id,
                    const std::function<void(std::string_view)>& visit) {
  const Fd log = open_path(store.events(id), O_RDONLY | O_NONBLOCK);
  if (!log && errno != ENOENT) throw_errno("file-unreadable", "read " + store.events(id));
  LineReader reader(log.get());
  while (const auto line = reader.next()) visit(*line);
}

RunSummary summarise_run(const AuditStore& store, const std::string& id) {
  RunSummary run{.id = id, .started = start_time_of(id)};
  const bool running = store.is_running(id);
  for_each_event(store, id, [&](std::string_view line) { add_event(run, parse_object(line)); });
  run.state = run.exit_status ? "finished" : running ? "running" : "interrupted";
  return run;
}

RunSummary peek_run(const AuditStore& store, const std::string& id) {
  RunSummary run{.id = id};
  const Fd log = open_path(store.events(id), O_RDONLY | O_NONBLOCK);
  add_start(run, parse_object(LineReader(log.get()).next().value_or("")));
  return run;
}

bool run_touches(const AuditStore& store, const std::string& id, const std::string& path) {
  bool touches = false;
  for_each_event(store, id, [&](std::string_view line) {
    const std::string_view type = type_of_line(line);
    if (touches || (type != "change" && type != "denial")) return;
    touches = is_within(text(parse_object(line), type == "change" ? "path" : "target"), path);
  });
  return touches;
}

std::optional<std::string> find_labelled_run(const AuditStore& store, const std::string& label) {
  const Strings ids = store.run_ids();
  if (label.empty() || std::ranges::count(ids, label) > 0) return std::nullopt;
  const auto found =
      std::find_if(ids.rbegin(), ids.rend(), [&](const std::string& id) { return peek_run(store, id).label == label; });
  return found == ids.rend() ? std::nullopt : std::optional(*found);
}

std::string find_run(const AuditStore& store, const std::optional<std::string>& wanted) {
  const auto labelled = wanted ? find_labelled_run(store, *wanted) : std::nullopt;
  return labelled ? *labelled : choose_run(store.run_ids(), wanted, "cordon audit list");
}

}  // namespace cordon
