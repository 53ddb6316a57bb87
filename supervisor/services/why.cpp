#include "policy/build/remedy.h"
#include "supervisor/live_policy.h"
#include "supervisor/request.h"

namespace cordon {

RequestHandler parse_why(const Message& message) {
  auto parsed = Question::from_fields(message.fields);
  if (!parsed) return {};
  return [question = std::move(*parsed)](Request& request) {
    const Session& session = request.session;
    const Policy* asker = request.requester.policy;
    const Policy& policy = asker == &session.policy ? current_policy(session) : *asker;
    request.reply(answer_with_remedy(question, answer_question(policy, question), policy, session.host).to_fields());
  };
}

}  // namespace cordon
