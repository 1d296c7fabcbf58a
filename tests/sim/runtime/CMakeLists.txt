shardsim_test(runtime_tests)
shardsim_mpi_test(switchboard_on_3_processes 3 $<TARGET_FILE:runtime_tests> --gtest_filter=Switchboard.*)
