#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/host_env.h"
#include "base/poller.h"
#include "policy/rules/approval.h"
#include "policy/rules/network.h"
#include "proxy/http_client.h"

namespace cordon {

struct WebhookReply {
  bool approved = false;
  std::string failure;  // set if there was no proper answer
};

std::string webhook_request_body(const ApprovalRequest& request, const std::string& run_id,
                                 const std::string& workspace);
WebhookReply read_webhook_reply(int status, const std::string& body);

// Posts requests from a thread of its own. Construct it on a thread that is not confined.
class Webhooks {
 public:
  Webhooks(const UpstreamChoice& upstream, const HostEnv& host);

  // `done` is called on that thread, unless this is destroyed first.
  void post(const std::string& url, std::string body, Moment deadline, std::function<void(WebhookReply)> done);

 private:
  std::unique_ptr<HttpClient> client_;
};

}  // namespace cordon
