#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cordon {

// Tells whether a text has been seen, in 16 to 32 bytes for each. Its hash is keyed, so that whoever chooses the texts
// cannot make one pass for another.
class SeenSet {
 public:
  // On reaching `most` texts it forgets them all.
  explicit SeenSet(std::size_t most) : most_(most) {}

  // False if `text` was there.
  bool insert(std::string_view text);

 private:
  std::uint64_t& slot_for(std::uint64_t hash);
  void grow();

  std::size_t most_;
  std::size_t count_ = 0;
  std::string key_;
  std::vector<std::uint64_t> slots_;  // a power of two of them, at most half in use; 0 is free
};

}  // namespace cordon
