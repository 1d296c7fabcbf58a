# Builds the sources under `folder` as the object library shardsim_<folder>, which uses the other arguments.
function(shardsim_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/collectives/mpi/[^/]*$")
  add_library(shardsim_${folder} OBJECT ${sources})
  target_include_directories(shardsim_${folder} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(shardsim_${folder} PUBLIC ${ARGN})
endfunction()
