#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "policy/rules/host.h"

namespace cordon::proxy {

// Tells which names a client meant when it connects to an address. Thread-safe.
class NameBook {
 public:
  // The name's own address in 198.18.0.0/15, which RFC 2544 keeps off the Internet. Empty once they run out.
  std::optional<IpAddress> address_for(const Host& name);
  std::optional<Host> name_behind(const IpAddress& synthetic) const;

  // Resolvers read /etc/hosts before they ask the stub, and then connect to the real address.
  std::vector<Host> names_in_hosts_file(const IpAddress& address) const;

 private:
  mutable std::mutex mutex_;
  std::vector<Host> names_;
  std::map<std::string, std::uint32_t> indexes_;
  mutable std::optional<std::multimap<IpAddress, Host>> hosts_file_;
};

}  // namespace cordon::proxy
