string(COMPARE EQUAL "${CMAKE_SYSTEM_PROCESSOR}" aarch64 lockstep_is_arm)

# The settings of every target of ours. LIGHT is for code whose speed doesn't matter: it
# optimizes less and so builds sooner. UNWATCHED is for code that a fuzzer need not explore.
function(lockstep_defaults target)
  cmake_parse_arguments(arg "LIGHT;UNWATCHED" "" "" ${ARGN})
  target_compile_features(${target} PRIVATE cxx_std_20)
  # A project that includes ours often has no build type, and should still get a fast library.
  target_compile_definitions(${target} PRIVATE $<$<CONFIG:>:NDEBUG>)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow
                         $<$<OR:$<CONFIG:Release>,$<CONFIG:>>:$<IF:$<BOOL:${arg_LIGHT}>,-O1,-O2>>
                         $<$<CONFIG:Sanitize>:$<IF:$<BOOL:${arg_LIGHT}>,-O0,-O1>>)
  if(lockstep_is_arm)
    # As on x86-64, so that data is parsed and rounded alike on both.
    target_compile_options(${target} PRIVATE -fsigned-char -ffp-contract=off)
  endif()
  if(LOCKSTEP_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # GCC 12 reports faults inside std::string and std::vector that cannot happen.
    target_compile_options(${target} PRIVATE -Wno-restrict -Wno-free-nonheap-object)
  endif()
  if(LOCKSTEP_SANITIZERS)
    target_compile_options(${target} PRIVATE -fsanitize=${LOCKSTEP_SANITIZERS}
                           -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PRIVATE -fsanitize=${LOCKSTEP_SANITIZERS})
  endif()
  if(LOCKSTEP_FUZZ AND arg_UNWATCHED)
    target_compile_options(${target} PRIVATE -O0)
  elseif(LOCKSTEP_FUZZ)
    target_compile_options(${target} PRIVATE -O1 -fsanitize=fuzzer-no-link -D_GLIBCXX_ASSERTIONS)
  endif()
  # Headers dominate the build, so files are compiled in batches.
  get_target_property(sources ${target} SOURCES)
  list(LENGTH sources count)
  if(count GREATER 1)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON
                          UNITY_BUILD_BATCH_SIZE ${LOCKSTEP_UNITY_SIZE})
  endif()
endfunction()

# Adds the files of one folder of src/ to the library.
function(lockstep_room room)
  cmake_parse_arguments(arg "" "" "LIBRARIES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${room}/*.cpp)
  if(NOT LOCKSTEP_HAS_PJRT)
    list(FILTER sources EXCLUDE REGEX "/pjrt/client/")
  endif()
  if(NOT LOCKSTEP_HAS_GCS)
    list(FILTER sources EXCLUDE REGEX "/src/io/gcs/")
  endif()
  set(target lockstep_${room})
  add_library(${target} OBJECT ${sources})
  if(room STREQUAL "backend")
    lockstep_defaults(${target} UNWATCHED)
  elseif(room MATCHES "^(core|runtime|data)$")
    lockstep_defaults(${target})
  else()
    lockstep_defaults(${target} LIGHT)
  endif()
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  target_include_directories(${target} PRIVATE include src)
  target_link_libraries(${target} PRIVATE fmt::fmt Threads::Threads ${arg_LIBRARIES})

  # Highway includes each of these files once for every instruction set.
  list(FILTER sources INCLUDE REGEX "/simd/")
  set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  if(LOCKSTEP_SANITIZERS MATCHES "address")
    # These checks would surround every temporary vector, and make the build several times as long.
    # Each load and store is still held to its buffer.
    set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize-address-use-after-scope
                 -fno-sanitize=alignment,null,object-size,pointer-overflow,vptr)
  endif()
  if(lockstep_is_arm)
    # Highway asks for crypto in its NEON functions, and GCC then asks it of std::array too.
    # GCC's first scheduler moves a tile's loads up, until its sums no longer fit in registers.
    set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -march=armv8-a+crypto
                 $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  endif()

  foreach(library IN LISTS lockstep_libraries)
    target_sources(${library} PRIVATE $<TARGET_OBJECTS:${target}>)
    target_link_libraries(${library} PRIVATE fmt::fmt Threads::Threads ${arg_LIBRARIES})
  endforeach()
endfunction()

function(lockstep_add_program target)
  add_executable(${target})
  lockstep_defaults(${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME lockstep)
  target_link_libraries(${target} PRIVATE lockstep_cli)
endfunction()

# Hides every symbol of a shared object but those that match a pattern, so that none can clash with
# another library's in the same process.
function(lockstep_export_only target pattern)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${pattern}; local: *; };\n")
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
endfunction()
