cmake_minimum_required(VERSION 3.25)
project(written_for_0_1 LANGUAGES CXX)

find_package(shardsim 0.1 REQUIRED)

add_library(plugin MODULE plugin.cpp)
target_link_libraries(plugin PRIVATE shardsim::shardsim)
foreach(program job check_rules declarations)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE shardsim::shardsim)
endforeach()

enable_testing()
add_test(NAME job COMMAND job)
add_test(NAME job_on_two_processes COMMAND mpirun --oversubscribe --bind-to none -np 2 $<TARGET_FILE:job>)
add_test(NAME check_rules COMMAND check_rules)
find_program(SHARDSIM shardsim REQUIRED)
add_test(NAME plugin_run COMMAND ${SHARDSIM} run ${PROJECT_SOURCE_DIR}/plugin.yaml --plugin $<TARGET_FILE:plugin>)
add_test(NAME plugin_check COMMAND ${SHARDSIM} check --op old.by_rules --plugin $<TARGET_FILE:plugin>)
