shardsim_test(report_tests)
