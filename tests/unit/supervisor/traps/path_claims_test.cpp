#include "supervisor/traps/path_claims.h"

#include "tests/support/catch.h"

namespace cordon::test {
namespace {

bool can_take(const std::string& path, Claim kind) {
  PathClaims claims;
  claims.begin();
  try {
    claims.take(path, kind);
    return true;
  } catch (const Restart&) {
    return false;
  }
}

}  // namespace

TEST_CASE("a call waits only for one that could change what its path means") {
  PathClaims other;
  other.begin();
  other.take("/w/moving", Claim::move);
  other.take("/w/new", Claim::name);
  other.take("/w/dir/used", Claim::use);
  CHECK(can_take("/w/moving-too", Claim::move));
  CHECK(can_take("/w/new/beneath", Claim::name));
  CHECK(can_take("/w/dir/used", Claim::use));
  CHECK(can_take("/w/dir", Claim::use));
  CHECK_FALSE(can_take("/w/moving/beneath", Claim::use));
  CHECK_FALSE(can_take("/w/new", Claim::use));
  CHECK_FALSE(can_take("/w/dir/used", Claim::name));
  CHECK_FALSE(can_take("/w/dir", Claim::move));
  other.release();
  CHECK(can_take("/w/dir", Claim::move));
}

TEST_CASE("a call starts again if its path changed after it was resolved") {
  PathClaims claims;
  claims.begin();
  CHECK(can_take("/w/dir", Claim::move));
  CHECK_NOTHROW(claims.take("/w/other", Claim::name));
  CHECK_THROWS_AS(claims.take("/w/dir/file", Claim::use), Restart);
  claims.begin();
  CHECK_NOTHROW(claims.take("/w/dir/file", Claim::use));
  // Past what is remembered, anything may have changed.
  for (int n = 0; n < 300; ++n) can_take("/elsewhere", Claim::name);
  CHECK_THROWS_AS(claims.take("/w/third", Claim::use), Restart);
}

}  // namespace cordon::test
