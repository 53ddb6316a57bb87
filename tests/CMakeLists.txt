find_package(Catch2 REQUIRED)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
file(GLOB_RECURSE unit CONFIGURE_DEPENDS unit/*.cpp)
file(GLOB_RECURSE blackbox CONFIGURE_DEPENDS blackbox/*.cpp)
file(GLOB tools CONFIGURE_DEPENDS tools/*.cpp)
list(FILTER support EXCLUDE REGEX "/(main|stage)\\.cpp$")

# Optimising tests would only lengthen the build.
add_compile_options(-O0 -U_FORTIFY_SOURCE)

add_library(test_support OBJECT ${support} support/main.cpp)
target_link_libraries(test_support PUBLIC cordon_supervisor Catch2::Catch2)
target_precompile_headers(test_support PRIVATE
  <algorithm> <chrono> <filesystem> <functional> <map> <random> <set> <thread> <fmt/format.h> <nlohmann/json.hpp>
  [["tests/support/catch.h"]])
# Catch2 2 compiles its implementation in main.cpp, which must not see the precompiled header.
set_source_files_properties(support/main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(support/stage.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS
  "CORDON_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";CORDON_BUILD_DIR=\"${PROJECT_BINARY_DIR}\";$<$<STREQUAL:$<TARGET_PROPERTY:NAME>,unit_tests>:CORDON_UNIT_TESTS>")

# The unit tests need neither cli/ nor the black-box tests, so a sanitized build can leave those out.
add_custom_target(cordon_tests)
foreach(kind unit blackbox)
  add_executable(${kind}_tests ${${kind}} support/stage.cpp)
  target_link_libraries(${kind}_tests PRIVATE test_support)
  target_precompile_headers(${kind}_tests REUSE_FROM test_support)
  add_dependencies(cordon_tests ${kind}_tests)
endforeach()
add_dependencies(blackbox_tests cordon)

# Each file of tools/ is a small program that the tests run inside and outside the sandbox.
foreach(source IN LISTS tools)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE cordon_base)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/tools)
  add_dependencies(blackbox_tests ${name})
endforeach()

configure_file(Register.cmake.in Register.cmake @ONLY)
set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/Register.cmake)

if(NOT CORDON_SANITIZE)
  add_test(NAME "packages: every format is packed" COMMAND sh -c [[rm -rf "$1/packages" && "$0" "$1" "$1/packages"]]
    ${PROJECT_SOURCE_DIR}/packaging/pack ${PROJECT_BINARY_DIR})
  set_tests_properties("packages: every format is packed" PROPERTIES FIXTURES_SETUP packages)
endif()

add_test(NAME layers COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-layers ${PROJECT_BINARY_DIR}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
