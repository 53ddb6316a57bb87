# cordon_templates gives fmt and nlohmann/json. But for a debug build their heavy templates are compiled once, and not in
# each file that uses them. That names their insides, so other versions stay header-only.
add_library(cordon_templates INTERFACE)
set(once ${CMAKE_CURRENT_LIST_DIR}/compiled_once)

if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug" AND fmt_VERSION MATCHES "^9\\.")
  add_library(cordon_fmt STATIC ${once}/fmt.cpp)
  target_include_directories(cordon_fmt SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(cordon_templates INTERFACE cordon_fmt)
else()
  target_link_libraries(cordon_templates INTERFACE fmt::fmt-header-only)
endif()

if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug" AND nlohmann_json_VERSION MATCHES "^3\\.11\\.")
  add_library(cordon_json STATIC ${once}/json.cpp)
  target_include_directories(cordon_json SYSTEM BEFORE PUBLIC ${once})
  target_link_libraries(cordon_json PUBLIC nlohmann_json::nlohmann_json)
  target_link_libraries(cordon_templates INTERFACE cordon_json)
endif()
