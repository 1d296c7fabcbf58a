shardsim_test(nn_ops_test)
