find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
if(SKBUILD)
  # With nanobind's core in a package of its own, one wheel serves every Python from 3.10 on.
  set(stable_abi BACKEND_MODULE nanobind_backend)
endif()
nanobind_add_module(_native ${native_sources} NOMINSIZE PROTECT_STACK NB_SUPPRESS_WARNINGS
                    ${stable_abi})
lockstep_defaults(_native LIGHT)
target_compile_definitions(_native PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(_native PRIVATE lockstep fmt::fmt)
lockstep_export_only(_native "PyInit__native; main")
# The newer kind of run path would hide the interpreter's own. In a conda environment we would then
# load the system's older OpenSSL or libstdc++, and later imports would fail on those.
target_link_options(_native PRIVATE LINKER:--disable-new-dtags)

if(SKBUILD)
  set_target_properties(lockstep_cli PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(_native PRIVATE lockstep_cli)
  install(TARGETS _native DESTINATION lockstep)
  install(FILES _lockstep_program.py DESTINATION .)
else()
  # The package can be imported from this folder of the build tree.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/lockstep)
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/keras_lockstep
       ${CMAKE_CURRENT_BINARY_DIR}/keras_lockstep SYMBOLIC)
  file(GLOB python_sources CONFIGURE_DEPENDS lockstep/*.py)
  foreach(source IN LISTS python_sources)
    cmake_path(GET source FILENAME name)
    file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
