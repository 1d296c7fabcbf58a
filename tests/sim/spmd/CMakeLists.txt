shardsim_test(spmd_tests)

add_executable(spmd_example ${PROJECT_SOURCE_DIR}/examples/spmd/mlp.cpp)
target_link_libraries(spmd_example PRIVATE shardsim)
add_test(NAME spmd_example.alone COMMAND spmd_example)
shardsim_mpi_test(spmd_example.on_3_processes 3 $<TARGET_FILE:spmd_example>)
shardsim_mpi_test(spmd_example.on_5_processes 5 $<TARGET_FILE:spmd_example>)
