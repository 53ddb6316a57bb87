# Makes the target cordon_NAME from the folder NAME, linked to the layers that were made before it.
# The layers share one precompiled header, but for one that adds to it what most of its files use.
function(cordon_layer name)
  cmake_parse_arguments(LAYER "OBJECT" "" "LIBRARIES;PRECOMPILE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "^(cli/main\\.cpp|child/preload/.*)$")
  set(target cordon_${name})
  set(kind STATIC)
  if(LAYER_OBJECT)
    set(kind OBJECT)
  endif()
  add_library(${target} ${kind} ${sources})
  # What runs once in a run gains nothing from -O2, which takes half as long again to compile.
  set(cold ${sources})
  list(FILTER cold EXCLUDE REGEX
    "/run_log\\.cpp$|^(base|child|proxy|rollback|policy/rules|supervisor/(traps|terminal))/|^audit/((write|read|verify)/)?[^/]*$")
  set_property(SOURCE ${cold} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
  target_link_libraries(${target} PUBLIC ${CORDON_LAYER_BELOW} ${LAYER_LIBRARIES})
  set(CORDON_LAYER_BELOW ${target} PARENT_SCOPE)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  target_compile_definitions(${target} PRIVATE CORDON_VERSION="${PROJECT_VERSION}")
  if(name STREQUAL "base" OR LAYER_PRECOMPILE)
    target_precompile_headers(${target} PRIVATE
      <algorithm> <array> <atomic> <chrono> <condition_variable> <functional> <map> <memory> <mutex> <optional> <set>
      <string> <thread> <unordered_map> <vector> <fmt/format.h> ${LAYER_PRECOMPILE})
  else()
    target_precompile_headers(${target} REUSE_FROM cordon_base)
  endif()
endfunction()
