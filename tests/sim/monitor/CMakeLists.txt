shardsim_test(monitor_test)
