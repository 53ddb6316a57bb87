#include "policy/build/why.h"
#include "supervisor/request.h"

namespace cordon {

RequestHandler parse_why(const Message& message) {
  auto parsed = Question::from_fields(message.fields);
  if (!parsed) return {};
  return [question = std::move(*parsed)](Request& request) {
    request.reply(AnswerText::of(answer_question(*request.requester.policy, question)).to_fields());
  };
}

}  // namespace cordon
