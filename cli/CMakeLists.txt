find_package(CLI11 REQUIRED)

# The Python module runs the same commands, through the same flags.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp ${CMAKE_CURRENT_SOURCE_DIR}/allocator.cpp)
add_library(shardsim_commands OBJECT ${sources})
target_link_libraries(shardsim_commands PUBLIC shardsim PRIVATE CLI11::CLI11)
target_compile_definitions(shardsim_commands PUBLIC SHARDSIM_VERSION="${PROJECT_VERSION}")
set_target_properties(shardsim_commands PROPERTIES CXX_VISIBILITY_PRESET hidden)

add_executable(shardsim_cli main.cpp allocator.cpp)
add_dependencies(shardsim_cli shardsim_mpi)
target_link_libraries(shardsim_cli PRIVATE shardsim_allocator shardsim_commands)
set_target_properties(shardsim_cli PROPERTIES OUTPUT_NAME shardsim RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
