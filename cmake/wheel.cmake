# The wheel keeps the module, the library, the command and the libraries that they need side by side in the package.
# It takes from the system only the C and C++ runtimes, and under a launcher MPI.
set(wheel DESTINATION shardsim COMPONENT python)
set_target_properties(shardsim shardsim_mpi shardsim_python shardsim_cli PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(shardsim_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS shardsim shardsim_python shardsim_cli RUNTIME_DEPENDENCY_SET needed
        LIBRARY ${wheel} NAMELINK_SKIP RUNTIME ${wheel})
install(TARGETS shardsim_mpi ${wheel})
install(RUNTIME_DEPENDENCY_SET needed PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so"
        LIBRARY ${wheel})

# Their licences ask that binaries carry their notices.
file(GLOB boost_notices /usr/share/doc/libboost-context1.*-dev/copyright)
foreach(notice IN LISTS boost_notices OpenBLAS_NOTICE ITEMS libfmt-dev libmimalloc-dev libxxhash-dev libyaml-cpp-dev
               libcli11-dev nlohmann-json3-dev)
  if(NOT IS_ABSOLUTE ${notice})
    set(notice /usr/share/doc/${notice}/copyright)
  endif()
  cmake_path(GET notice PARENT_PATH folder)
  cmake_path(GET folder FILENAME package)
  install(FILES ${notice} DESTINATION shardsim/notices RENAME ${package} COMPONENT python OPTIONAL)
endforeach()
