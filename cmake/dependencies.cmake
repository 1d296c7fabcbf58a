find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)
find_package(Boost 1.74 REQUIRED COMPONENTS context)
find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(OpenBLAS REQUIRED IMPORTED_TARGET openblas)
pkg_check_modules(xxHash REQUIRED IMPORTED_TARGET libxxhash)

# Linked statically where possible: loading the shared OpenBLAS takes a fifth of a small run, and in Python it would be
# NumPy's too, whose thread count is not ours to set.
find_library(OpenBLAS_ARCHIVE libopenblas.a PATHS ${OpenBLAS_LIBRARY_DIRS} NO_DEFAULT_PATH)
if(OpenBLAS_ARCHIVE)
  set_target_properties(PkgConfig::OpenBLAS PROPERTIES INTERFACE_LINK_LIBRARIES ${OpenBLAS_ARCHIVE})
  # Its licence asks that binaries carry its notice.
  set(OpenBLAS_NOTICE /usr/share/doc/libopenblas-pthread-dev/copyright)
endif()

target_compile_definitions(MPI::MPI_C INTERFACE OMPI_SKIP_MPICXX)

# For executables: a third of a check's time is glibc's malloc. The sanitizers bring an allocator of their own.
add_library(shardsim_allocator INTERFACE)
find_library(MIMALLOC_LIBRARY mimalloc)
if(MIMALLOC_LIBRARY AND NOT SHARDSIM_SANITIZE)
  target_link_libraries(shardsim_allocator INTERFACE ${MIMALLOC_LIBRARY})
  target_compile_definitions(shardsim_allocator INTERFACE SHARDSIM_MIMALLOC)
endif()
