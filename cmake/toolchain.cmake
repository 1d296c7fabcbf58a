set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
endif()

# Without contraction, vectorised and scalar loops round alike on every instruction set.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno
                    -fno-trapping-math -fno-semantic-interposition -fopenmp-simd)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 reports overlaps inside std::string that cannot happen.
  add_compile_options(-Wno-restrict)
endif()
if(SHARDSIM_WERROR)
  add_compile_options(-Werror)
endif()
if(SHARDSIM_SANITIZE)
  # The checks that are left out guard every use of a pointer, which takes a third of the build's time. Null and wild
  # pointers still stop the program.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize=null,alignment,vptr,pointer-overflow
                      -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
  # Precompiled, since this build is not optimised and spends its time parsing. The others still show a missing include.
  set(SHARDSIM_COMMON_HEADERS <algorithm> <chrono> <cmath> <filesystem> <functional> <map> <memory> <numeric> <optional>
                              <set> <span> <string> <unordered_map> <vector> <fmt/core.h>)
endif()
