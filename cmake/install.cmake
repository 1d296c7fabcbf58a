include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(headers ${CMAKE_INSTALL_INCLUDEDIR}/shardsim)
set(config ${CMAKE_INSTALL_LIBDIR}/cmake/shardsim)
set(data ${CMAKE_INSTALL_DATADIR}/shardsim)

file(RELATIVE_PATH library_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(shardsim_cli PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/${library_from_command}")
set_target_properties(shardsim_mpi PROPERTIES INSTALL_RPATH $ORIGIN)
# One search path serves the build and the installation. CMake ends a path that it will rewrite with an empty entry,
# which makes the loader take libraries from the working folder.
set_target_properties(shardsim_cli shardsim_mpi PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
set_target_properties(shardsim shardsim_mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS shardsim EXPORT shardsim INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${headers})
install(TARGETS shardsim_cli)
install(TARGETS shardsim_mpi DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(FILES include/shardsim/shardsim.hpp DESTINATION ${headers})
# A header is private unless it is listed there, and one that has been released stays; see docs/compatibility.md.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/installed-headers.txt)
file(STRINGS cmake/installed-headers.txt installed_headers)
foreach(header IN LISTS installed_headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${headers}/${folder})
endforeach()
install(DIRECTORY scenarios examples DESTINATION ${data})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ${OpenBLAS_NOTICE} DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME OpenBLAS-copyright OPTIONAL)

install(EXPORT shardsim NAMESPACE shardsim:: FILE shardsim-targets.cmake DESTINATION ${config})
# Sources written for any earlier release build against this one.
write_basic_package_version_file(shardsim-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/shardsim-config.cmake ${PROJECT_BINARY_DIR}/shardsim-config-version.cmake DESTINATION ${config})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The shardsim maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "openmpi-bin, libfmt-dev")
include(CPack)
