shardsim_test(verify_tests)
