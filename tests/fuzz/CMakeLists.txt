# Replays the inputs under inputs/: the fuzzers' seeds, and what they have found.
shardsim_test(fuzz_input_tests)
target_sources(fuzz_input_tests PRIVATE targets.cpp)

option(SHARDSIM_FUZZERS "Build the libFuzzer program for the parsers; needs clang" OFF)
if(NOT SHARDSIM_FUZZERS)
  # Compiled all the same, so that it stays in step and clang-tidy knows its flags.
  add_library(fuzzer_entry OBJECT fuzzer.cpp)
  target_link_libraries(fuzzer_entry PRIVATE shardsim)
  return()
endif()
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "SHARDSIM_FUZZERS needs clang: configure a new build folder with CXX=clang++")
endif()

# Only the parsers, and what runs a program written by hand, are compiled with the sanitizers. The library has the rest.
set(parsers
  tensor/dtype tensor/error tensor/placement tensor/placement_parser tensor/scalar tensor/suggest
  propagator/arguments propagator/rule propagator/schema propagator/value
  sim/monitor/frame sim/monitor/heartbeat sim/runtime/wire
  sim/scenario/json sim/scenario/node sim/scenario/program sim/scenario/text sim/scenario/tree_builder
  sim/scenario/yaml sim/scenario/line_parser sim/scenario/hand_program
  collectives/group collectives/group_call sim/runtime/call_arbiter sim/runtime/call_diagnosis sim/runtime/switchboard
  sim/verify/by_hand/calls sim/verify/by_hand/driver sim/verify/by_hand/groups sim/verify/by_hand/item
  sim/verify/by_hand/local_ops sim/verify/by_hand/machine sim/verify/by_hand/numbers sim/verify/by_hand/shared_tensors
  sim/explain/by_hand sim/explain/explain)
list(TRANSFORM parsers REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/\\1.cpp")
add_library(fuzzed_parsers STATIC targets.cpp ${parsers})
target_include_directories(fuzzed_parsers PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(fuzzed_parsers PUBLIC shardsim yaml-cpp nlohmann_json::nlohmann_json)
target_compile_options(fuzzed_parsers PRIVATE
  -O1 -gline-tables-only -ffunction-sections -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)

add_executable(parser_fuzzer fuzzer.cpp)
target_link_libraries(parser_fuzzer PRIVATE fuzzed_parsers)
target_link_options(parser_fuzzer PRIVATE -fsanitize=fuzzer,address,undefined LINKER:--gc-sections,-z,start-stop-gc)
