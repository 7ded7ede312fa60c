# Language level, warnings and link settings for every target.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # In a unity build, GCC treats each included source file as a header, and warns wrongly.
  add_compile_options(-Wno-subobject-linkage)
endif()
add_compile_definitions(DROVER_VERSION="${PROJECT_VERSION}" _GLIBCXX_ASSERTIONS)

# Use RUNPATH, which unlike RPATH is overridden by LD_LIBRARY_PATH. `llama_dir` relies on that.
add_link_options(LINKER:--enable-new-dtags LINKER:--as-needed)
