#pragma once

#include <string>
#include <string_view>

namespace cordon {

// A JKS key store that trusts each certificate of a PEM bundle. Its password is Java's usual one, `changeit`.
std::string java_trust_store(std::string_view bundle);

}  // namespace cordon
