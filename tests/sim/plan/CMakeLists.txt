shardsim_test(plan_tests)
