cmake_minimum_required(VERSION 3.25)
project(shardsim VERSION 0.2.0 DESCRIPTION "Verifies tensor sharding on a CPU" LANGUAGES C CXX)

option(SHARDSIM_TESTS "Build the tests" OFF)
option(SHARDSIM_BENCHMARKS "Build the benchmarks" OFF)
option(SHARDSIM_PYTHON "Build the Python extension module" OFF)
option(SHARDSIM_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(SHARDSIM_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

# Each layer may use only those before it.
shardsim_layer(tensor fmt::fmt PkgConfig::xxHash Threads::Threads)
shardsim_layer(collectives shardsim_tensor ${CMAKE_DL_LIBS})
shardsim_layer(propagator shardsim_collectives)
shardsim_layer(ops shardsim_propagator PkgConfig::OpenBLAS)
shardsim_layer(sim shardsim_ops Boost::context yaml-cpp nlohmann_json::nlohmann_json)

# One shared library holds all layers, so that the command, plugins and Python share one registry.
add_library(shardsim SHARED)
add_library(shardsim::shardsim ALIAS shardsim)
target_link_libraries(shardsim
  PUBLIC fmt::fmt
  PRIVATE shardsim_tensor shardsim_collectives shardsim_propagator shardsim_ops shardsim_sim)
target_include_directories(shardsim PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR};${PROJECT_SOURCE_DIR}/include>")
# Only sources are compatible between releases, so each release has a soname of its own.
set_target_properties(shardsim PROPERTIES SOVERSION ${PROJECT_VERSION})
target_compile_features(shardsim PUBLIC cxx_std_20)
target_link_options(shardsim PRIVATE LINKER:-Bsymbolic-functions,--exclude-libs,libopenblas.a)

# Only this module links MPI. The library loads it under a launcher, and so runs where there is no MPI.
add_library(shardsim_mpi MODULE collectives/mpi/transport.cpp)
target_link_libraries(shardsim_mpi PRIVATE shardsim MPI::MPI_C)
set_target_properties(shardsim_mpi PROPERTIES OUTPUT_NAME shardsim-mpi-${PROJECT_VERSION})
set_source_files_properties(collectives/job_transport.cpp PROPERTIES
  COMPILE_DEFINITIONS SHARDSIM_MPI_MODULE="$<TARGET_FILE_NAME:shardsim_mpi>")

add_subdirectory(cli)
if(SHARDSIM_PYTHON)
  add_subdirectory(python)
endif()
if(SHARDSIM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SHARDSIM_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
# A wheel installs its own files.
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()
