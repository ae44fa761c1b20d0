# What `cmake --install` installs. No file names the prefix, so the tree can be moved.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/joules)

install(TARGETS joules_cli)
install(TARGETS joules joules_static EXPORT joules)
install(FILES ../include/joules.h TYPE INCLUDE)

install(EXPORT joules NAMESPACE joules:: FILE joulesConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(joulesConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/joulesConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH libdir_to_includedir
     ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(joules.pc.in joules.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/joules.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
