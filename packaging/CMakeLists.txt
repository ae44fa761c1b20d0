# What `cmake --install` installs. No file names the prefix, so the tree can be moved.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/joules)

install(TARGETS joules_cli)
add_subdirectory(links)
install(TARGETS joules joules_static EXPORT joules)
install(FILES ../include/joules.h TYPE INCLUDE)

# The command writes these from its option tables, so a cross build goes without.
if(NOT CMAKE_CROSSCOMPILING)
  set(share ${CMAKE_CURRENT_BINARY_DIR}/share)
  set(bash ${share}/bash-completion/completions)
  set(zsh ${share}/zsh/site-functions)
  set(fish ${share}/fish/vendor_completions.d)
  add_custom_command(OUTPUT ${share}/man/man1/joules.1
    COMMAND ${CMAKE_COMMAND} -E make_directory ${bash} ${zsh} ${fish}
    COMMAND joules_cli completion bash > ${bash}/joules
    COMMAND joules_cli completion zsh > ${zsh}/_joules
    COMMAND joules_cli completion fish > ${fish}/joules.fish
    COMMAND joules_cli manual ${share}/man/man1
    DEPENDS joules_cli)
  # A sanitizer's runtime cannot start everywhere that the build runs.
  if(NOT JOULES_SANITIZE)
    add_custom_target(joules_manuals ALL DEPENDS ${share}/man/man1/joules.1)
    if(SKBUILD)
      install(DIRECTORY ${share} DESTINATION ${SKBUILD_DATA_DIR} COMPONENT wheel)
    else()
      install(DIRECTORY ${share}/ TYPE DATA)
    endif()
  endif()
endif()

install(DIRECTORY container grafana kubernetes prometheus slurm systemd udev
        DESTINATION ${CMAKE_INSTALL_DATADIR}/joules USE_SOURCE_PERMISSIONS)

install(EXPORT joules NAMESPACE joules:: FILE joulesConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(joulesConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/joulesConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH libdir_to_includedir
     ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(joules.pc.in joules.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/joules.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
