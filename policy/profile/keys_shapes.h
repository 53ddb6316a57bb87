#pragma once

#include <array>

#include "policy/profile/keys.h"

// The shapes that the tables of keys are made of.
namespace cordon::keys {

using Type = Shape::Type;
using enum Support;

template <const Shape&... Shapes>
inline constexpr std::array<const Shape*, sizeof...(Shapes)> kInner{&Shapes...};
template <const Shape& Item>
inline constexpr Shape kListOf{.type = Type::list, .inner = kInner<Item>};
template <const Shape& Value>
inline constexpr Shape kMapOf{.type = Type::map, .inner = kInner<Value>};
template <const Shape&... Shapes>
inline constexpr Shape kOneOf{.type = Type::one_of, .inner = kInner<Shapes...>};
template <const auto& Keys>
inline constexpr Shape kObject{.type = Type::object, .keys = Keys};

constexpr Shape choice(std::string_view choices) {
  return {.type = Type::word, .choices = choices};
}

inline constexpr Shape kAny{};
inline constexpr Shape kBool{.type = Type::boolean};
inline constexpr Shape kText{.type = Type::text};
inline constexpr Shape kWord{.type = Type::word};
inline constexpr Shape kAmount{.type = Type::word_or_number};
inline constexpr Shape kCount{.type = Type::integer};
inline constexpr Shape kSeconds{.type = Type::integer, .least = 1, .most = 1'000'000'000};
inline constexpr Shape kPort{.type = Type::integer, .most = 65535};
inline constexpr Shape kPortPair{.type = Type::list, .inner = kInner<kPort>, .least = 2, .most = 2};
inline constexpr Shape kTexts = kListOf<kText>;
inline constexpr Shape kWords = kListOf<kWord>;
inline constexpr Shape kPorts = kListOf<kPort>;

inline constexpr Key kConditionalKeys[]{
    {"path", &kWord, "The path"},
    {"name", &kWord, "The name"},
    {"origin", &kWord, "The URL origin"},
    {"env_var", &kWord, "The variable"},
    {"when", &kOneOf<kWord, kWords>, "Where it applies: linux, linux:fedora, linux:ubuntu:>=24.04, !macos"},
};
inline constexpr Shape kConditional{.type = Type::conditional, .keys = kConditionalKeys};
inline constexpr Shape kItem = kOneOf<kWord, kConditional>;
inline constexpr Shape kItems = kListOf<kItem>;

}  // namespace cordon::keys
