# Run by `cmake --install`: the files that depend on the prefix, or that the program itself writes.
set(prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")

function(announce file)
  message(STATUS "Installing: ${prefix}/${file}")
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} "${CMAKE_INSTALL_PREFIX}/${file}" PARENT_SCOPE)
endfunction()

macro(install_output file)
  announce(${file})
  get_filename_component(folder "${prefix}/${file}" DIRECTORY)
  file(MAKE_DIRECTORY "${folder}")
  execute_process(COMMAND ${ARGN} OUTPUT_FILE "${prefix}/${file}" COMMAND_ERROR_IS_FATAL ANY)
endmacro()

foreach(unit npuward-agent.service npuward-controller.service)
  announce(lib/systemd/system/${unit})
  configure_file("${source}/systemd/units/${unit}.in" "${prefix}/lib/systemd/system/${unit}" @ONLY)
endforeach()
install_output(share/man/man1/npuward.1 "${source}/packaging/manual" ${npuward})
install_output(share/bash-completion/completions/npuward ${npuward} completion bash)
install_output(share/zsh/site-functions/_npuward ${npuward} completion zsh)
install_output(share/fish/vendor_completions.d/npuward.fish ${npuward} completion fish)
