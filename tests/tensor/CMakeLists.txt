shardsim_test(tensor_tests)
