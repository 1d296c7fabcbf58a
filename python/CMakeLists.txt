find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 2.10 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
Python_add_library(shardsim_python MODULE WITH_SOABI ${sources})
target_link_libraries(shardsim_python PRIVATE shardsim_commands pybind11::headers)
add_dependencies(shardsim_python shardsim_mpi)
set_target_properties(shardsim_python PROPERTIES OUTPUT_NAME _engine CXX_VISIBILITY_PRESET hidden)
# With RPATH and not RUNPATH, the interpreter's own search path applies too. A conda environment then supplies its
# C++ library, where the system's older one would be loaded first and break `import torch`.
foreach(target shardsim_python shardsim)
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()

if(SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/wheel.cmake)
else()
  # The same package in the build tree, for PYTHONPATH=build/python.
  target_compile_definitions(shardsim_cli PRIVATE SHARDSIM_INTERPRETER="${Python_EXECUTABLE}")
  set(package ${CMAKE_CURRENT_BINARY_DIR}/shardsim)
  set_target_properties(shardsim_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/shardsim shardsim/*.py* shardsim/torch
    shardsim/verify)
  foreach(entry IN LISTS entries ITEMS py.typed)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/shardsim/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/shardsim ${package}/shardsim SYMBOLIC)
endif()
