# Compiles profiles/**/*.json into TARGET, as embedded_files() of policy/profile/embedded.h.
function(cordon_embed_profiles target)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/profiles profiles/*.json)
  set(rows "")
  foreach(file IN LISTS files)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS profiles/${file})
    file(READ profiles/${file} text)
    string(APPEND rows "      {\"${file}\", R\"cordon(${text})cordon\"},\n")
  endforeach()
  set(output ${PROJECT_BINARY_DIR}/generated/embedded.cpp)
  file(WRITE ${output}.new "#include \"policy/profile/embedded.h\"

const std::vector<cordon::EmbeddedFile>& cordon::embedded_files() {
  static const std::vector<EmbeddedFile> files{
${rows}  };
  return files;
}
")
  file(COPY_FILE ${output}.new ${output} ONLY_IF_DIFFERENT)
  target_sources(${target} PRIVATE ${output})
endfunction()
