find_package(rapidcheck REQUIRED)

shardsim_test(collectives_test rapidcheck)
# The same tests that run on threads run again on MPI's processes.
shardsim_mpi_test(collectives_on_2_processes 2 $<TARGET_FILE:collectives_test> --gtest_filter=Transport.*:Collectives.*)
shardsim_mpi_test(collectives_on_5_processes 5 $<TARGET_FILE:collectives_test>
                  --gtest_filter=Transport.*:Collectives.*:-*TwoGibibytes)
