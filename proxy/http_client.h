#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/host_env.h"
#include "base/poller.h"
#include "policy/rules/network.h"

namespace cordon {

struct HttpRequest {
  std::string method = "POST";
  Url url;  // a login in it is sent as Basic authorization
  std::vector<std::pair<std::string, std::string>> fields;
  std::string body;
  Moment deadline;
  std::size_t largest_reply = std::size_t{64} << 10;
};

struct HttpReply {
  int status = 0;
  std::string body;
  std::string failure;  // set if there was no whole reply
  std::string retry_after;
  std::string content_type;
};

// PEM files to show to a server that asks for them.
struct ClientIdentity {
  std::string certificate_file;
  std::string key_file;
};

// Makes cordon's own requests, each on a new connection, from a confined thread of its own. Follows no redirect.
class HttpClient {
 public:
  // `policy` gives the parent proxies, and says which addresses may be dialled. Throws Error.
  static std::unique_ptr<HttpClient> start(const NetworkPolicy& policy, const HostEnv& host,
                                           const ClientIdentity& identity = {});
  virtual ~HttpClient() = default;

  // Thread-safe. `done` is called on the client's thread, unless the client is destroyed first.
  virtual void send(const HttpRequest& request, const std::function<void(HttpReply)>& done) = 0;
};

}  // namespace cordon
