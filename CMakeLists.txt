cmake_minimum_required(VERSION 3.22)
project(cordon VERSION 0.1.0 LANGUAGES CXX)

option(CORDON_TESTS "Build the tests" ON)
option(CORDON_STATIC_LIBS "Link every library but libc statically, which shortens start-up" ON)
option(CORDON_FUZZ "Build the libFuzzer programs of tests/fuzz, which needs clang" OFF)
set(CORDON_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)
include(cmake/EmbedProfiles.cmake)
include(cmake/PrebuildFilters.cmake)

# Lowest first. tests/layers.txt says which folder may include which.
cordon_layer(base LIBRARIES fmt::fmt-header-only Threads::Threads)
cordon_layer(policy LIBRARIES nlohmann_json::nlohmann_json ${IDN2_LIBRARIES})
cordon_layer(audit LIBRARIES OpenSSL::Crypto ${SODIUM_LIBRARY})
cordon_layer(child LIBRARIES ${SECCOMP_LIBRARY})
cordon_layer(proxy LIBRARIES Boost::headers OpenSSL::SSL)
cordon_layer(broker)
cordon_layer(rollback)
cordon_layer(tiers)
cordon_layer(supervisor)
# An object library, because subcommands register themselves and nothing else refers to them.
cordon_layer(cli OBJECT)
cordon_embed_profiles(cordon_policy)
cordon_prebuild_filters(cordon_child)
if(CORDON_SANITIZE MATCHES "thread")
  set_source_files_properties(child/keeper.cpp PROPERTIES COMPILE_DEFINITIONS CORDON_THREAD_SANITIZER)
endif()

add_executable(cordon cli/main.cpp)
target_link_libraries(cordon PRIVATE cordon_cli)
if(CORDON_STATIC_LIBS AND NOT CORDON_SANITIZE)
  target_link_options(cordon PRIVATE -static-libstdc++ -static-libgcc)
endif()

include(packaging/Install.cmake)

if(CORDON_TESTS)
  enable_testing()
  add_subdirectory(tests)
  # bench/run builds this itself; here it is only checked.
  add_library(bench_floor OBJECT bench/floor.cpp)
  target_include_directories(bench_floor PRIVATE ${PROJECT_SOURCE_DIR})
endif()
if(CORDON_TESTS OR CORDON_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
