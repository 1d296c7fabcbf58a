if(NOT SHARDSIM_PYTHON)
  return()
endif()
find_package(Python REQUIRED COMPONENTS Interpreter)

add_test(NAME python_tests COMMAND Python::Interpreter -m pytest -p no:cacheprovider WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(python_tests PROPERTIES
  ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTHONDONTWRITEBYTECODE=1;${SHARDSIM_MPI_ENVIRONMENT}" TIMEOUT 900)
