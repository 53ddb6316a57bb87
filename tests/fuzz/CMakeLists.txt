# Each file here is a libFuzzer program, with its seeds in seeds/NAME. Only a clang build with ASan links them, and
# there a test runs each on its seeds. CORDON_FUZZ adds the coverage that guides real fuzzing.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(NOT (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CORDON_SANITIZE MATCHES "address"))
  # Only listed for clang-tidy.
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(fuzz_sources PRIVATE cordon_supervisor)
  return()
endif()

add_custom_target(fuzz_targets)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE cordon_supervisor)
  target_precompile_headers(fuzz_${name} REUSE_FROM cordon_base)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzz_targets fuzz_${name})
  file(GLOB seeds CONFIGURE_DEPENDS LIST_DIRECTORIES true seeds/${name})
  add_test(NAME "fuzz: ${name} on its seeds" COMMAND fuzz_${name} -runs=0 ${seeds})
  set_tests_properties("fuzz: ${name} on its seeds" PROPERTIES LABELS fuzz TIMEOUT 600)
endforeach()
