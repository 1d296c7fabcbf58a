if(NOT SHARDSIM_PYTHON)
  return()
endif()
find_package(Python REQUIRED COMPONENTS Interpreter)

# One test a file, so that those which need PyTorch show as skipped where it is missing.
file(GLOB files CONFIGURE_DEPENDS test_*.py ../compat/*/test_*.py)
foreach(file IN LISTS files)
  get_filename_component(name ${file} NAME_WE)
  add_test(NAME python.${name} COMMAND Python::Interpreter -m pytest -q -p no:cacheprovider ${file})
  set_tests_properties(python.${name} PROPERTIES
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTHONDONTWRITEBYTECODE=1;${SHARDSIM_MPI_ENVIRONMENT}"
    SKIP_REGULAR_EXPRESSION "PyTorch is not installed" TIMEOUT 900 LABELS python)
endforeach()
