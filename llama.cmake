# Shortens the compile of llama-cpp-python. The Makefile has its CMake project include this file.

# The binding forces on llama.cpp's `common` library, which is half of the work and is never loaded.
# A plain variable hides the forced one.
set(LLAMA_BUILD_COMMON OFF)

# Each of mtmd's small model files parses the same large headers, so compile them in groups.
function(group_mtmd_models)
    get_target_property(sources mtmd SOURCES)
    get_target_property(folder mtmd SOURCE_DIR)
    list(FILTER sources EXCLUDE REGEX "^models/")
    list(TRANSFORM sources PREPEND "${folder}/")
    set_source_files_properties(${sources} TARGET_DIRECTORY mtmd PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    set_target_properties(mtmd PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 24)
endfunction()
cmake_language(DEFER CALL group_mtmd_models)
