find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *_benchmark.cpp)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE shardsim benchmark::benchmark MPI::MPI_C)
endforeach()
