function(test_plugin name source)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE shardsim)
  target_compile_options(${name} PRIVATE -O0)
  target_compile_definitions(${name} PRIVATE ${ARGN})
  add_dependencies(plugin_test ${name})
endfunction()

shardsim_test(plugin_test)
target_compile_definitions(plugin_test PRIVATE PLUGIN_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
test_plugin(demo_plugin ${PROJECT_SOURCE_DIR}/examples/plugin/demo.cpp)
test_plugin(throwing_plugin broken_plugin.cpp THROWS)
test_plugin(outdated_plugin broken_plugin.cpp OUTDATED)
test_plugin(empty_plugin broken_plugin.cpp)

add_test(NAME plugin_runs_from_the_command_line
         COMMAND shardsim_cli run ${PROJECT_SOURCE_DIR}/examples/plugin/block.yaml --plugin $<TARGET_FILE:demo_plugin>)
