# Each folder holds what users may have written against one release, and is never edited. Its C++ programs are built as
# theirs are, against an installed copy. Its Python tests run with those of tests/python.
if(SHARDSIM_SANITIZE)
  return()
endif()

# Never built here: it tells clang-tidy their flags.
file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_library(compat_sources OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(compat_sources PRIVATE shardsim)

set(prefix ${CMAKE_CURRENT_BINARY_DIR}/installed)
add_test(NAME compat.clean COMMAND ${CMAKE_COMMAND} -E rm -rf ${prefix})
add_test(NAME compat.install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
set_tests_properties(compat.clean compat.install PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(compat.install PROPERTIES DEPENDS compat.clean)

file(GLOB releases CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} [0-9]*)
foreach(release IN LISTS releases)
  add_test(NAME compat.${release}
           COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/${release} ${release}
                   --build-generator ${CMAKE_GENERATOR}
                   --build-options -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
                   --test-command ${CMAKE_CTEST_COMMAND} --output-on-failure)
  set_tests_properties(compat.${release} PROPERTIES
    FIXTURES_REQUIRED installed ENVIRONMENT "${SHARDSIM_MPI_ENVIRONMENT}" TIMEOUT 600)
endforeach()
