shardsim_test(layout_tests)
