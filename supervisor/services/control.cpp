#include "supervisor/request.h"

namespace cordon {

RequestHandler parse_status(const Message& /*message*/) {
  return [](Request& request) { send_status(request.channel.get(), request.session.control.status()); };
}

RequestHandler parse_answer(const Message& message) {
  const Strings& fields = message.fields;
  if (fields.size() != 4) return {};
  const ApprovalAnswer answer{fields[2] == "yes", parse_scope(fields[3]).value_or(ApprovalScope::once),
                              "cordon-approve"};
  return [id = fields[1], answer](Request& request) {
    request.reply({"done", std::string(scope_name(request.session.control.answer(id, answer)))});
  };
}

RequestHandler parse_attach(const Message& message) {
  if (message.fds.size() != 1) return {};
  return [](Request& request) { request.session.control.attach(request.channel, std::move(request.fds[0])); };
}

RequestHandler parse_detach(const Message& /*message*/) {
  return [](Request& request) {
    request.session.control.detach();
    request.reply({"done"});
  };
}

}  // namespace cordon
