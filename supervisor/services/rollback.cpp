#include <algorithm>
#include <atomic>
#include <list>
#include <thread>

#include <fmt/format.h>

#include "audit/redact.h"
#include "base/path.h"
#include "policy/profile/profile.h"
#include "rollback/budget.h"
#include "rollback/journal.h"
#include "rollback/record.h"
#include "rollback/syncer.h"
#include "supervisor/exec_events.h"
#include "supervisor/hooks/model_notes.h"
#include "supervisor/request.h"

namespace cordon {
namespace {

constexpr std::size_t kMostSandboxMarks = 1000;
constexpr std::size_t kLongestLabel = 100;

// What a built-in profile lets a program write outside the workspace is that program's own state. So are
// ~/.NAME and ~/.NAME.json for an agent, whoever grants them.
std::vector<Grant> state_grants(const PreparedRun& run) {
  const Policy& policy = run.policy;
  std::vector<Grant> grants;
  Strings spellings = policy.rollback.state_paths;
  if (has_agent_hooks(policy)) {
    for (const char* ending : {"", ".json"})
      spellings.push_back(fmt::format("~/.{}{}", base_name(policy.argv.at(0)), ending));
  }
  for (const std::string& spelling : spellings) {
    const auto expanded = expand_variables(spelling, run.host, policy.workspace, policy.tmpdir);
    const std::string path = expanded ? canonical_path(join_path(policy.workspace, *expanded)) : "";
    for (const Grant& grant : policy.files.grants) {
      if (grant.path == path && !is_within(policy.workspace, path)) grants.push_back(grant);
    }
  }
  return grants;
}

RollbackInfo describe(const PreparedRun& run) {
  const RollbackRules& rules = run.policy.rollback;
  RollbackInfo info{
      .id = run.id, .argv = run.policy.argv, .workspace = run.policy.workspace, .exclusions = rules.exclude_patterns};
  info.exclusions.insert(info.exclusions.end(), rules.exclude_globs.begin(), rules.exclude_globs.end());
  return info;
}

std::string label_from(std::string_view text) {
  std::string label = redact_text(trim(text));
  label.resize(std::min({label.size(), label.find('\n'), kLongestLabel}));
  for (int cut = 0; cut < 3 && !label.empty() && !is_utf8(label); ++cut) label.pop_back();
  return label;
}

// The model knows its prompts, and not their numbers.
std::string start_of(const Turn& turn, std::size_t number) {
  if (turn.kind == Turn::Kind::start) return "this session began";
  if (turn.kind == Turn::Kind::restore) return "an earlier undoing";
  if (turn.kind == Turn::Kind::prompt && !turn.label.empty()) return "the prompt " + shell_word(turn.label);
  return fmt::format("turn {} of this session", number);
}

// A restore may have moved what the call had looked at.
int restart_if_stale(int error) {
  if (error == ERESTART) throw Restart{};
  return error;
}

Error error_of(const SystemFailure& failure) {
  if (failure.error == EBUSY) return {"run-is-busy", "the run is in the middle of a change", "try again", 1};
  return {"rollback-failed", "cannot write the run's journal: " + errno_text(failure.error), "", 1};
}

class Rollback : public Service {
 public:
  explicit Rollback(const Session& session)
      : session_(session),
        state_grants_(state_grants(session.run)),
        journal_(RollbackJournal::start(session.host.state_dir(), describe(session.run))) {
    on_command(session, std::bind_front(&RollbackJournal::note_command, journal_.get()));
    on_prompt(session, std::bind_front(&Rollback::mark_prompt, this));
  }

  void equip(const Requester& /*sandbox*/, SandboxServices& services) override {
    JournalHooks& hooks = services.journal.emplace(JournalHooks{.directory = journal_->directory()});
    hooks.before_change = [this](const std::string& path) {
      return is_work(path) ? restart_if_stale(journal_->before_change(path)) : 0;
    };
    hooks.before_rename = [this](const std::string& from, bool from_tracked, const std::string& to, bool to_tracked,
                                 bool exchange) {
      return restart_if_stale(
          journal_->before_rename(from, from_tracked && is_work(from), to, to_tracked && is_work(to), exchange));
    };
    hooks.after_rename = std::bind_front(&RollbackJournal::after_rename, journal_.get());
    hooks.after_call = std::bind_front(&RollbackJournal::after_call, journal_.get());
  }

  void stop() override {
    for (Errand& errand : errands_) errand.thread.join();
    errands_.clear();
  }

  void finish(RunOutcome& outcome) override {
    const RollbackJournal::Ending ending = journal_->finish();
    outcome.rollback_changes = ending.change_count;
    if (ending.error != 0)
      outcome.warnings.push_back("the rollback journal may be incomplete: " + errno_text(ending.error));
    if (refused_a_mark_)
      outcome.warnings.push_back(fmt::format("the run set {} marks; all after that is one turn", kMostSandboxMarks));
    if (missed_a_prompt_) outcome.warnings.emplace_back("a prompt could not be marked, so two turns count as one");
    if (ending.change_count == 0) return;
    for (std::string& text : keep_within_limits(session_.host.state_dir(), session_.policy.rollback, session_.run.id))
      outcome.warnings.push_back(std::move(text));
  }

  // Throws Error.
  std::size_t mark(Party party, Turn::Kind kind, const std::string& label) {
    if (party == Party::sandbox && sandbox_marks_++ >= kMostSandboxMarks) {
      refused_a_mark_ = true;
      throw Error("too-many-marks", fmt::format("a sandbox can set {} marks in a run", kMostSandboxMarks), "", 1);
    }
    try {
      return journal_->mark({.kind = kind, .label = label_from(label)});
    } catch (const SystemFailure& failure) {
      throw error_of(failure);
    }
  }

  void mark_for(Party party, int channel, const std::string& label) {
    send_message(channel, {"done", session_.run.id, std::to_string(mark(party, Turn::Kind::mark, label))});
  }

  // The owner's `cordon rollback restore` writes the journal until it hangs up.
  void lend_journal(int channel) {
    const auto loan = journal_->lend([&] {
      if (send_message(channel, {"lent"})) receive_message(channel, -1);
    });
    if (loan) {
      tell_model(
          session_,
          fmt::format(
              "the user has undone changes: {} files are back to how they were before {}. What you did "
              "to them since is gone. Read files again before you rely on them, and do not redo that work unasked.",
              loan->restore.is_partial() ? "some" : "the", start_of(loan->target, loan->restore.back_to)));
    }
    send_message(channel, {"done"});
  }

  // On the main thread, which must not wait.
  void run_errand(Fd channel, std::function<void(int channel)> work) {
    errands_.remove_if([](Errand& errand) {
      const bool done = errand.done;
      if (done) errand.thread.join();
      return done;
    });
    Errand& errand = errands_.emplace_back();
    errand.channel = std::move(channel);
    errand.thread = start_deaf_thread([&errand, action = std::move(work)] {
      try {
        action(errand.channel.get());
      } catch (const Error& error) {
        send_error(errand.channel.get(), error);
      } catch (const SystemFailure& failure) {
        send_error(errand.channel.get(), error_of(failure));
      }
      errand.channel.reset();
      errand.done = true;
    });
  }

 private:
  struct Errand {
    Fd channel;
    std::thread thread;
    std::atomic<bool> done = false;
  };

  // The agent must get its answer even if the turn cannot be marked.
  void mark_prompt(const std::string& prompt) {
    try {
      mark(Party::sandbox, Turn::Kind::prompt, prompt);
    } catch (const Error& error) {
      missed_a_prompt_ = missed_a_prompt_ || error.code() != "too-many-marks";
    }
  }

  bool is_work(const std::string& path) const {
    return std::ranges::none_of(state_grants_, [&](const Grant& grant) { return grant.covers(path); });
  }

  const Session& session_;
  const std::vector<Grant> state_grants_;
  std::unique_ptr<RollbackJournal> journal_;
  std::atomic<std::size_t> sandbox_marks_ = 0;
  std::atomic<bool> refused_a_mark_ = false;
  std::atomic<bool> missed_a_prompt_ = false;
  std::list<Errand> errands_;
};

Rollback& rollback_of(const Session& session) {
  if (!session.policy.rollback.enabled)
    throw Error("no-rollback", "this run keeps nothing to undo", "start it with --rollback", 1);
  return session.service<Rollback>();
}

}  // namespace

std::unique_ptr<Service> start_rollback(Session& session) {
  return session.policy.rollback.enabled ? std::make_unique<Rollback>(session) : nullptr;
}

RequestHandler parse_mark(const Message& message) {
  if (message.fields.size() != 2) return {};
  return [label = message.fields[1].substr(0, 4 * kLongestLabel)](Request& request) {
    rollback_of(request.session).mark_for(Party::sandbox, request.channel.get(), label);
  };
}

RequestHandler parse_owners_mark(const Message& message) {
  if (message.fields.size() != 2) return {};
  return [label = message.fields[1]](Request& request) {
    Rollback& rollback = rollback_of(request.session);
    rollback.run_errand(std::move(request.channel),
                        [&rollback, label](int channel) { rollback.mark_for(Party::owner, channel, label); });
  };
}

RequestHandler parse_restore(const Message& /*message*/) {
  return [](Request& request) {
    Rollback& rollback = rollback_of(request.session);
    rollback.run_errand(std::move(request.channel), std::bind_front(&Rollback::lend_journal, &rollback));
  };
}

}  // namespace cordon
