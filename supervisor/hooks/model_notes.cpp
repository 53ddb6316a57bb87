#include "supervisor/hooks/model_notes.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "base/path.h"
#include "supervisor/hooks/agents.h"
#include "supervisor/hooks/words.h"
#include "supervisor/live_policy.h"
#include "supervisor/request.h"
#include "supervisor/routine_denials.h"

namespace cordon {
namespace {

constexpr std::size_t kMostWaiting = 200;
constexpr std::size_t kMostTold = 8;
constexpr std::size_t kMostNotes = 8;
// A server that polls in the background is refused during every call.
constexpr unsigned kMostRepeats = 3;
constexpr std::size_t kMostCounted = 4096;

// What one reader has not heard yet.
struct Inbox {
  DenialSet denials{kMostWaiting};
  Strings notes;
};

class ModelNotes : public Service {
 public:
  explicit ModelNotes(Session& session) : session_(session) {
    session.log.is_routine = std::bind_front(is_routine_denial, std::cref(session.policy), std::cref(session.host));
    session.log.on_refusal = [this](const std::string& sandbox, const Denial& denial) {
      const std::lock_guard lock(mutex_);
      for (Inbox* inbox : {&for_hooks_, &for_why_}) inbox->denials.add(sandbox, denial);
    };
  }

  void prepare_command(SandboxLaunch& launch, SandboxServices& /*services*/) override {
    const AgentHooks* agent = find_agent_hooks(session_.policy);
    if (agent == nullptr) return;
    Wiring wiring{session_.policy, launch.argv, launch.environment, briefing_text(session_.policy, false)};
    Event event("agent_hooks");
    event.text("agent", agent->command);
    try {
      agent->wire(wiring);
    } catch (const Error& error) {
      warning_ = std::string("the agent was not told of refusals: ") + error.what();
      event.text("error", error.what());
    }
    session_.log.record(event);
  }

  void follow_policy(const Policy& /*now*/) override {
    const std::lock_guard lock(mutex_);
    times_told_.clear();
  }

  void finish(RunOutcome& outcome) override {
    session_.log.on_refusal = nullptr;
    if (!warning_.empty()) outcome.warnings.push_back(warning_);
  }

  void tell(const std::string& text) {
    const std::lock_guard lock(mutex_);
    for (Strings* notes : {&for_hooks_.notes, &for_why_.notes}) {
      std::erase(*notes, text);
      if (notes->size() == kMostNotes) notes->erase(notes->begin());
      notes->push_back(text);
    }
  }

  News answer(const NewsRequest& request) {
    const Policy& policy = current_policy(session_);
    if (request.occasion == Occasion::prompt) {
      for (const auto& listener : prompt_listeners) listener(request.prompt);
    }
    Inbox inbox = take(request.occasion);
    std::vector<CountedDenial>& denials = inbox.denials.kept;
    sort_by_gravity(denials);
    News news{.notes = std::move(inbox.notes)};
    const std::string run = run_label(session_.run);
    for (std::size_t i = 0; i < denials.size() && i < kMostTold; ++i)
      news.refusals.push_back(describe_refusal(denials[i], policy, session_.host, run));
    news.text =
        news_text(news.refusals, denials.size() - news.refusals.size() + inbox.denials.not_kept, news.notes, run);
    if (request.occasion == Occasion::start)
      news.text = briefing_text(policy, true) + (news.text.empty() ? "" : "\n") + news.text;
    return news;
  }

  std::vector<std::function<void(const std::string&)>> prompt_listeners;

 private:
  Inbox take(Occasion occasion) {
    const std::lock_guard lock(mutex_);
    if (occasion == Occasion::asked) return std::exchange(for_why_, {});
    Inbox inbox = std::exchange(for_hooks_, {});
    // What was refused between two turns was the agent's own doing, and no tool call's.
    if (occasion != Occasion::tool) return {.notes = std::move(inbox.notes)};
    if (times_told_.size() > kMostCounted) times_told_.clear();
    std::erase_if(inbox.denials.kept, [this](const CountedDenial& entry) {
      return ++times_told_[entry.denial.operation.name() + ' ' + entry.denial.target] > kMostRepeats;
    });
    return inbox;
  }

  Session& session_;
  std::string warning_;
  std::mutex mutex_;
  Inbox for_hooks_;
  Inbox for_why_;
  std::map<std::string, unsigned> times_told_;
};

}  // namespace

std::unique_ptr<Service> start_model_notes(Session& session) {
  return std::make_unique<ModelNotes>(session);
}

void tell_model(const Session& session, const std::string& text) {
  if (session.policy.tier == Tier::sandbox) session.service<ModelNotes>().tell(text);
}

void on_prompt(const Session& session, std::function<void(const std::string&)> listener) {
  if (session.policy.tier == Tier::sandbox)
    session.service<ModelNotes>().prompt_listeners.push_back(std::move(listener));
}

bool has_agent_hooks(const Policy& policy) {
  return find_agent_hooks(policy) != nullptr;
}

RequestHandler parse_news(const Message& message) {
  auto parsed = NewsRequest::from_fields(message.fields);
  if (!parsed) return {};
  return [asked = std::move(*parsed)](Request& request) {
    if (request.requester.depth > 0)
      throw Error("bad-request", "a brokered tool cannot ask for the session's refusals", "", kExitDenied);
    request.session.service<ModelNotes>().answer(asked).send(request.channel.get());
  };
}

}  // namespace cordon
