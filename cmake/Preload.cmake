# Builds child/preload and compiles it into TARGET, as preload_image() of child/preload_file.h. It goes into other
# people's programs, so it takes none of this build's flags, sanitizers included, and links nothing.
function(cordon_embed_preload target)
  add_library(cordon_preload MODULE child/preload/library.cpp)
  target_include_directories(cordon_preload PRIVATE ${PROJECT_SOURCE_DIR})
  set(options -O2 -g0 -Wall -Wextra -Wconversion -Wshadow -Werror -U_FORTIFY_SOURCE -fvisibility=hidden -fno-builtin
    -fno-exceptions -fno-rtti -fno-stack-protector -fasynchronous-unwind-tables -fno-lto)
  set_target_properties(cordon_preload PROPERTIES COMPILE_OPTIONS "${options}"
    LINK_OPTIONS "-nostdlib;-s;LINKER:-z,now,-z,relro,-z,noexecstack,--as-needed")
  set(output ${PROJECT_BINARY_DIR}/generated/preload_image.cpp)
  set(script ${PROJECT_SOURCE_DIR}/cmake/WritePreloadImage.cmake)
  add_custom_command(OUTPUT ${output} DEPENDS cordon_preload ${script}
    COMMAND ${CMAKE_COMMAND} -DINPUT=$<TARGET_FILE:cordon_preload> -DOUTPUT=${output} -P ${script})
  target_sources(${target} PRIVATE ${output})
endfunction()
