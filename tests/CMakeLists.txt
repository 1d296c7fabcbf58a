find_package(GTest REQUIRED)
include(GoogleTest)

set(SHARDSIM_MPI_ENVIRONMENT OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1)

if(SHARDSIM_SANITIZE)
  # A precompiled header serves only targets of its own kind, which here is a program.
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_executable(test_headers ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  target_link_libraries(test_headers PRIVATE fmt::fmt GTest::gtest_main)
  target_precompile_headers(test_headers PRIVATE ${SHARDSIM_COMMON_HEADERS} <gtest/gtest.h>)
endif()

# A test program from the *_test.cpp files of the calling folder; further arguments are libraries.
function(shardsim_test name)
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE shardsim GTest::gtest_main ${ARGN})
  # Test bodies gain nothing from optimisation, and compile much faster without it.
  target_compile_options(${name} PRIVATE -O0)
  target_compile_definitions(${name} PRIVATE SHARDSIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  if(SHARDSIM_SANITIZE)
    target_precompile_headers(${name} REUSE_FROM test_headers)
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)
endfunction()

# A test that runs the remaining arguments under mpirun.
function(shardsim_mpi_test name processes)
  add_test(NAME ${name} COMMAND ${MPIEXEC_EXECUTABLE} --oversubscribe --bind-to none -np ${processes} ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${SHARDSIM_MPI_ENVIRONMENT}" TIMEOUT 300 LABELS mpi)
endfunction()

file(GLOB_RECURSE lists CONFIGURE_DEPENDS */CMakeLists.txt)
list(REMOVE_ITEM lists ${CMAKE_CURRENT_LIST_FILE})
# Those are projects of their own, built against the installed library.
list(FILTER lists EXCLUDE REGEX "/tests/compat/[0-9.]+/")
foreach(list IN LISTS lists)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
