#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cordon::proxy {

struct Head;

void wipe(std::string& text);
void wipe(Head& head);

// A short-lived string that holds a real key.
struct Wiped {
  explicit Wiped(std::string value = {}) : text(std::move(value)) {}
  Wiped(const Wiped&) = delete;
  Wiped& operator=(const Wiped&) = delete;
  ~Wiped() { wipe(text); }

  std::string text;
};

// A real key, in pages that a fork and a core dump do not get, and that stay out of swap where the limits allow.
class Secret {
 public:
  explicit Secret(std::string_view value);
  Secret(const Secret&) = delete;
  Secret& operator=(const Secret&) = delete;
  ~Secret();

  std::string_view view() const { return {pages_, size_}; }

 private:
  char* pages_;
  std::size_t size_;
};

// Overwrites secrets with asterisks in a stream that arrives in pieces. Lengths do not change.
class Scrubber {
 public:
  // Shorter ones turn up in ordinary text.
  static constexpr std::size_t kShortestSecret = 8;
  // So many of a secret's first bytes may pass if a piece ends with them. Holding those back would stall streams.
  static constexpr std::size_t kLongestUnheldPrefix = 3;

  void add(std::string_view secret);  // which must outlive this
  bool active() const { return !secrets_.empty(); }

  void scrub_whole(std::string& text) const;
  // Replaces `piece` by what may be sent now.
  void scrub(std::string& piece);
  std::string finish();

 private:
  std::vector<std::string_view> secrets_;
  Wiped tail_;            // the end of the stream so far, if a secret starts like it
  Wiped masked_tail_;     // the same, with the secrets found so far overwritten
  std::size_t sent_ = 0;  // how much of the tail has been sent
};

bool same_in_constant_time(std::string_view a, std::string_view b);

// `format` with `value` for its first {}, in a single allocation.
std::string fill_in(std::string_view format, std::string_view value);

}  // namespace cordon::proxy
