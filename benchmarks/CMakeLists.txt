find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *_benchmark.cpp)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  # The same allocator as the command.
  if(name STREQUAL mpi_collectives_benchmark)
    target_link_libraries(${name} PRIVATE shardsim_allocator)
  endif()
  target_link_libraries(${name} PRIVATE shardsim benchmark::benchmark MPI::MPI_C)
endforeach()
