include(GNUInstallDirs)

install(TARGETS cordon)
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(FILES packaging/apparmor/cordon DESTINATION ${CMAKE_INSTALL_DATADIR}/cordon/apparmor)

# For packaging/pack.
file(WRITE ${PROJECT_BINARY_DIR}/generated/target "${PROJECT_VERSION} ${CMAKE_SYSTEM_PROCESSOR}\n")

# Installs what `cordon ARGN` prints as DESTINATION, so that it cannot differ from the program.
function(cordon_install_output destination)
  cmake_path(GET destination FILENAME name)
  cmake_path(GET destination PARENT_PATH directory)
  set(output ${PROJECT_BINARY_DIR}/generated/${name})
  list(JOIN ARGN " " arguments)
  install(CODE "execute_process(COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} \"$<TARGET_FILE:cordon>\" ${arguments}
    OUTPUT_FILE \"${output}\" COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${output} DESTINATION ${directory})
  # Left behind by `sudo cmake --install`, it would stop the next install by an ordinary user.
  install(CODE "file(REMOVE \"${output}\")")
endfunction()

cordon_install_output(${CMAKE_INSTALL_MANDIR}/man1/cordon.1 manual)
cordon_install_output(${CMAKE_INSTALL_DATADIR}/bash-completion/completions/cordon completions bash)
cordon_install_output(${CMAKE_INSTALL_DATADIR}/zsh/site-functions/_cordon completions zsh)
cordon_install_output(${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d/cordon.fish completions fish)
cordon_install_output(${CMAKE_INSTALL_DATADIR}/cordon/profile.schema.json profile schema)
