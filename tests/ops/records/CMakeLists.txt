shardsim_test(op_records_test)
add_test(NAME ops_give_what_pytorch_gave COMMAND shardsim_cli run ${CMAKE_CURRENT_SOURCE_DIR}/pytorch.jsonl)
add_test(NAME ops_behave_as_described COMMAND shardsim_cli run ${CMAKE_CURRENT_SOURCE_DIR}/cases)
