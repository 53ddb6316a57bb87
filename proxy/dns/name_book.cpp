#include "proxy/dns/name_book.h"

#include <algorithm>

#include "base/file.h"

namespace cordon::proxy {
namespace {

constexpr std::uint32_t kFirstSynthetic = 0xc6120001;  // 198.18.0.1
constexpr std::size_t kMostNames = 16384;
constexpr std::size_t kLargestHostsFile = std::size_t{16} << 20;

std::multimap<IpAddress, Host> read_hosts_file() {
  std::multimap<IpAddress, Host> entries;
  std::string text = try_read_file("/etc/hosts", kLargestHostsFile).value_or("");
  std::ranges::replace_if(text, [](char c) { return c == '\t' || c == '\r'; }, ' ');
  for (const std::string& line : split(text, '\n')) {
    const Strings words = split(line.substr(0, line.find('#')), ' ');
    const auto address = words.empty() ? std::nullopt : IpAddress::parse(words[0]);
    if (!address || Host::of(*address).is_local()) continue;
    for (std::size_t i = 1; i < words.size(); ++i) {
      if (const auto name = Host::parse(words[i])) entries.emplace(*address, *name);
    }
  }
  return entries;
}

}  // namespace

std::optional<IpAddress> NameBook::address_for(const Host& name) {
  const std::lock_guard lock(mutex_);
  if (!indexes_.contains(name.name)) {
    if (names_.size() >= kMostNames) return std::nullopt;
    indexes_[name.name] = static_cast<std::uint32_t>(names_.size());
    names_.push_back(name);
  }
  return IpAddress::v4(kFirstSynthetic + indexes_[name.name]);
}

std::optional<Host> NameBook::name_behind(const IpAddress& synthetic) const {
  const std::lock_guard lock(mutex_);
  const std::uint32_t index = synthetic.to_v4() - kFirstSynthetic;
  if (!synthetic.is_v4() || index >= names_.size()) return std::nullopt;
  return names_[index];
}

std::vector<Host> NameBook::names_in_hosts_file(const IpAddress& address) const {
  const std::lock_guard lock(mutex_);
  if (!hosts_file_) hosts_file_ = read_hosts_file();
  std::vector<Host> names;
  for (auto [entry, end] = hosts_file_->equal_range(address); entry != end; ++entry) names.push_back(entry->second);
  return names;
}

}  // namespace cordon::proxy
