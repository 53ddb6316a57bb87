#pragma once

// Found ahead of the library's header in a release build, so that json.cpp alone compiles these templates.
#include_next <nlohmann/json.hpp>

#ifndef CORDON_JSON_TEMPLATE
#define CORDON_JSON_TEMPLATE extern template
#endif

namespace nlohmann {
CORDON_JSON_TEMPLATE class basic_json<ordered_map>;
CORDON_JSON_TEMPLATE class detail::serializer<ordered_json>;
CORDON_JSON_TEMPLATE class detail::lexer<ordered_json, detail::iterator_input_adapter<const char*>>;
CORDON_JSON_TEMPLATE class detail::parser<ordered_json, detail::iterator_input_adapter<const char*>>;
}  // namespace nlohmann
