add_library(mishap_plugin MODULE mishap_plugin.cpp)
target_link_libraries(mishap_plugin PRIVATE shardsim)

shardsim_test(suite_test)
add_dependencies(suite_test shardsim_cli mishap_plugin)
list(JOIN SHARDSIM_MPI_ENVIRONMENT " " mpi_environment)
target_compile_definitions(suite_test PRIVATE
  MISHAP_PLUGIN="$<TARGET_FILE:mishap_plugin>"
  SHARDSIM_PROGRAM="$<TARGET_FILE:shardsim_cli>"
  SHARDSIM_MPIRUN="env ${mpi_environment} ${MPIEXEC_EXECUTABLE} --oversubscribe --bind-to none")

# The same script makes the long series: clean_runs.sh build/shardsim 200 8 scenarios
add_test(NAME clean_runs_raise_no_alarm
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/clean_runs.sh $<TARGET_FILE:shardsim_cli> 2 8 ${PROJECT_SOURCE_DIR}/scenarios)
set_tests_properties(clean_runs_raise_no_alarm PROPERTIES TIMEOUT 300 LABELS mpi)
