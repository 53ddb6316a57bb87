#include "proxy/credentials/secret.h"

#include <openssl/crypto.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "proxy/http/http.h"

namespace cordon::proxy {
namespace {

void mask(std::string_view original, std::string_view secret, std::string& masked) {
  for (std::size_t at = original.find(secret); at != std::string_view::npos; at = original.find(secret, at + 1)) {
    masked.replace(at, secret.size(), secret.size(), '*');
  }
}

bool is_token_byte(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         std::string_view("-._~+/=:%").find(c) != std::string_view::npos;
}

// The length of the longest end of `text` that may be the start of `secret`. The reader can tell what is held back,
// so only the secret's opening bytes are compared: comparing more would confirm guesses at it, byte by byte.
std::size_t overlap(std::string_view text, std::string_view secret) {
  const std::string_view opening = secret.substr(0, Scrubber::kLongestUnheldPrefix + 1);
  const bool is_token = std::ranges::all_of(secret, is_token_byte);
  std::size_t longest = 0;
  for (std::size_t length = 1; length <= text.size() && length < secret.size(); ++length) {
    const std::string_view end = text.substr(text.size() - length);
    if (end[0] == '\n' || (is_token && !is_token_byte(end[0]))) break;
    if (opening.starts_with(end.substr(0, opening.size()))) longest = length;
  }
  return longest;
}

}  // namespace

void wipe(std::string& text) {
  text.resize(text.capacity());
  ::explicit_bzero(text.data(), text.size());
  text.clear();
}

void wipe(Head& head) {
  wipe(head.target);
  for (Field& field : head.fields) wipe(field.value);
}

Secret::Secret(std::string_view value) : size_(value.size()) {
  void* pages = ::mmap(nullptr, size_ + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw_errno("secret-unavailable", "make room for a key");
  ::madvise(pages, size_ + 1, MADV_WIPEONFORK);
  ::madvise(pages, size_ + 1, MADV_DONTDUMP);
  ::mlock(pages, size_ + 1);
  pages_ = static_cast<char*>(pages);
  std::ranges::copy(value, pages_);
}

Secret::~Secret() {
  ::explicit_bzero(pages_, size_);
  ::munmap(pages_, size_ + 1);
}

void Scrubber::add(std::string_view secret) {
  if (secret.size() >= kShortestSecret) secrets_.push_back(secret);
}

void Scrubber::scrub_whole(std::string& text) const {
  for (const std::string_view secret : secrets_) mask(text, secret, text);
}

void Scrubber::scrub(std::string& piece) {
  if (!active()) return;
  const Wiped original(tail_.text + piece);
  piece.insert(0, masked_tail_.text);
  std::size_t keep = 0;
  for (const std::string_view secret : secrets_) {
    mask(original.text, secret, piece);
    keep = std::max(keep, overlap(original.text, secret));
  }
  const std::size_t start = piece.size() - keep;
  tail_.text.assign(original.text, start);
  masked_tail_.text.assign(piece, start);
  const std::size_t end = keep <= kLongestUnheldPrefix ? piece.size() : std::max(start, sent_);
  piece.resize(end);
  piece.erase(0, sent_);
  sent_ = end - start;
}

std::string Scrubber::finish() {
  std::string rest = masked_tail_.text.substr(std::exchange(sent_, 0));
  wipe(tail_.text);
  wipe(masked_tail_.text);
  return rest;
}

bool same_in_constant_time(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

std::string fill_in(std::string_view format, std::string_view value) {
  const std::size_t hole = format.find("{}");
  std::string text;
  text.reserve(format.size() + value.size());
  text.append(format.substr(0, hole)).append(value).append(format.substr(hole + 2));
  return text;
}

}  // namespace cordon::proxy
