shardsim_test(cli_tests)
add_dependencies(cli_tests shardsim_cli)
list(JOIN SHARDSIM_MPI_ENVIRONMENT " " mpi_environment)
target_compile_definitions(cli_tests PRIVATE
  SHARDSIM_PROGRAM="$<TARGET_FILE:shardsim_cli>"
  SHARDSIM_MPIRUN="env ${mpi_environment} ${MPIEXEC_EXECUTABLE} --oversubscribe --bind-to none")

add_test(NAME shipped_scenarios COMMAND shardsim_cli run ${PROJECT_SOURCE_DIR}/scenarios)
shardsim_mpi_test(shipped_scenarios_on_4_processes 4 $<TARGET_FILE:shardsim_cli> run ${PROJECT_SOURCE_DIR}/scenarios)
