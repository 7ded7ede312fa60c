if(DROVER_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # With these checks, GCC cannot compile Abseil's hash tables, which compare a function's address
  # with null in a constant expression. ASan still reports a null dereference.
  add_compile_options(-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute)
endif()

add_subdirectory(base)
add_subdirectory(cache)
add_subdirectory(draft)
add_subdirectory(grammar)
add_subdirectory(sampling)
add_subdirectory(encoder)
add_subdirectory(vision)

drover_library(drover_llama SOURCES engine.cc image_scheduler.cc model.cc scheduler.cc
  PUBLIC drover_llama_base drover_llama_cache drover_llama_draft drover_llama_encoder drover_llama_sampling
         drover_llama_vision
  PRIVATE drover_process)
