shardsim_test(ranks_tests)
