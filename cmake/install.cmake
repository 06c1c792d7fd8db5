# What `cmake --install` writes, and the .deb that holds the same.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Only the API keeps from release to release, so a program is built again for a new minor version.
set_target_properties(lockstep_shared PROPERTIES OUTPUT_NAME lockstep EXPORT_NAME lockstep
                      VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
lockstep_export_only(lockstep_shared "*8lockstep*")
if(LOCKSTEP_SANITIZERS)
  target_link_options(lockstep_shared PUBLIC -fsanitize=${LOCKSTEP_SANITIZERS})
endif()

# The program is linked again. CMake would otherwise end the run path of bin/lockstep with an empty
# entry, to leave room for rewriting it, and the loader takes that for the current folder.
lockstep_add_program(lockstep_installed_program)
set_target_properties(lockstep_installed_program lockstep_shared PROPERTIES
                      BUILD_WITH_INSTALL_RPATH ON
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/to_install
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/to_install)

install(TARGETS lockstep_installed_program)
install(TARGETS lockstep_shared EXPORT lockstep INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE RENAME copyright TYPE DOC)
if(LOCKSTEP_STATIC_HDF5)
  install(FILES /usr/share/doc/libhdf5-dev/copyright RENAME copyright-hdf5 TYPE DOC OPTIONAL)
endif()
install(FILES README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lockstep)
install(EXPORT lockstep NAMESPACE lockstep:: FILE lockstep-targets.cmake
        DESTINATION ${package_folder})
file(CONFIGURE OUTPUT package/lockstep-config.cmake @ONLY
     CONTENT [[include("${CMAKE_CURRENT_LIST_DIR}/lockstep-targets.cmake")]])
write_basic_package_version_file(package/lockstep-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Lockstep developers" CACHE STRING "The maintainer of the .deb")
  set(CPACK_PACKAGE_DESCRIPTION
      "The lockstep program, and the C++ library with its headers and CMake package.")
  set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
  set(CPACK_STRIP_FILES ON)
  # As a component it has a manifest of its own, not the one that `sudo cmake --install` left.
  set(CPACK_DEB_COMPONENT_INSTALL ON)
  set(CPACK_COMPONENTS_ALL Unspecified)
  set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openmpi-bin | mpich")
  if(LOCKSTEP_HAS_GCS)
    set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, libcurl4, libssl3")
  endif()
  include(CPack)
endif()
