find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(shardsim_cli ${sources})
target_link_libraries(shardsim_cli PRIVATE shardsim_allocator shardsim CLI11::CLI11)
target_compile_definitions(shardsim_cli PRIVATE SHARDSIM_VERSION="${PROJECT_VERSION}")
set_target_properties(shardsim_cli PROPERTIES OUTPUT_NAME shardsim RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
