#pragma once

#include <string>
#include <vector>

#include "proxy/server/connection.h"

namespace cordon::proxy {

// A request on its way to the upstream. It may hold real keys, and wipes them.
class Outgoing {
 public:
  Outgoing(Connection& its_connection, HttpReader& its_reader, const Url& its_url);
  Outgoing(const Outgoing&) = delete;
  Outgoing& operator=(const Outgoing&) = delete;
  ~Outgoing();

  Connection& connection;
  HttpReader& reader;
  const Url& url;
  Head head;         // without hop fields, and with the upstream's Host
  std::string body;  // the start of it, if it had to be read
  const CredentialRoute* route = nullptr;
  const Credential* credential = nullptr;
  Scrubber scrubber;  // of the keys that were put in
  bool keyed = false;

  // These throw Refusal.
  Task<> read_body_up_to(std::size_t size);
  Task<> read_whole_body(std::size_t limit);
  void replace_body(std::string text);  // once it is whole
  // Holds it to the route's account and rate, and puts in the real keys.
  Task<> authorize();

 private:
  void check_account() const;
  Task<> wait_for_turn();
  Task<> put_in(const CredentialRoute& keys_route, std::string id);
  void guard(std::string_view secret);

  std::vector<SecretPointer> secrets_;
  std::size_t counted_bytes_ = 0;
};

// The route whose phantom the request shows. Null if there is none, and then the URL alone decides.
const CredentialRoute* route_by_phantom(const Connection& connection, const Head& request, const Url& url);

}  // namespace cordon::proxy
