shardsim_test(checker_test)

add_test(NAME every_built_in_strategy_holds COMMAND shardsim_cli check --all)
add_test(NAME random_programs_pass COMMAND shardsim_cli fuzz --count 2000 --out ${CMAKE_CURRENT_BINARY_DIR}/failures)
add_test(NAME random_programs_by_hand_pass
         COMMAND shardsim_cli fuzz --by-hand --count 300 --out ${CMAKE_CURRENT_BINARY_DIR}/failures)
set_tests_properties(every_built_in_strategy_holds random_programs_pass PROPERTIES TIMEOUT 1800 LABELS slow)
shardsim_mpi_test(check_spreads_over_processes 3 $<TARGET_FILE:shardsim_cli> check --op mm,relu)
