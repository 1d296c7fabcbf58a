find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(shardsim_cli ${sources})
# A third of a check's time is glibc's malloc. The sanitizers bring an allocator of their own.
find_library(MIMALLOC_LIBRARY mimalloc)
if(MIMALLOC_LIBRARY AND NOT SHARDSIM_SANITIZE)
  target_link_libraries(shardsim_cli PRIVATE ${MIMALLOC_LIBRARY})
endif()
target_link_libraries(shardsim_cli PRIVATE shardsim CLI11::CLI11)
target_compile_definitions(shardsim_cli PRIVATE SHARDSIM_VERSION="${PROJECT_VERSION}")
set_target_properties(shardsim_cli PROPERTIES OUTPUT_NAME shardsim RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
