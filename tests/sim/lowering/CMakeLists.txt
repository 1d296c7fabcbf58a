# The shared library binds its own calls, so this takes the layers' objects, and has the linker put the test's
# `lower` between them and the real one.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(lowering_tests ${sources})
target_link_libraries(lowering_tests PRIVATE
  shardsim_tensor shardsim_collectives shardsim_propagator shardsim_ops shardsim_sim GTest::gtest_main)
target_link_options(lowering_tests PRIVATE LINKER:--wrap=_ZN8shardsim5lowerERKNS_4CallE)
target_compile_options(lowering_tests PRIVATE -O0)
gtest_discover_tests(lowering_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)
