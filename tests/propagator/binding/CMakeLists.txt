shardsim_test(binding_test)
