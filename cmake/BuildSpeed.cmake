# What keeps the build short: a compiler cache, precompiled headers, one unit for each folder, a fast linker, and little
# optimization where nobody waits for the code.

find_program(CCACHE ccache)
if(CCACHE)
    # Without these two, ccache passes over every source that uses a precompiled header.
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros "${CCACHE}")
    add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,Clang>:SHELL:-Xclang -fno-pch-timestamp>")
endif()

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=mold has_mold)
if(has_mold)
    add_link_options("$<$<LINK_LANGUAGE:CXX>:-fuse-ld=mold>")
endif()

# At -O0, a pragma of fmt's leaves __OPTIMIZE__ defined in the precompiled header, and GCC's AVX-512 intrinsics then fail.
add_compile_options("$<$<AND:$<CONFIG:Debug>,$<COMPILE_LANG_AND_ID:CXX,GNU>>:-Og>")

# Only libraries' headers are precompiled, so that no edit of ours rebuilds everything.
set(common_headers
    <algorithm> <array> <atomic> <bit> <charconv> <chrono> <cmath> <cstring> <deque> <filesystem> <functional> <list> <map>
    <memory> <mutex> <numeric> <optional> <set> <span> <thread> <unordered_map> <unordered_set> <variant>
    <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp> <spdlog/spdlog.h>)

# Precompiles the common headers and any further ones, with the definitions that `libraries` bring.
function(add_precompiled_headers name libraries)
    file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/empty.cxx" CONTENT "")
    add_library(ws_${name}_headers OBJECT "${PROJECT_BINARY_DIR}/empty.cxx")
    target_link_libraries(ws_${name}_headers PRIVATE ${libraries})
    target_precompile_headers(ws_${name}_headers PRIVATE ${common_headers} ${ARGN})
endfunction()

# Most of a small unit's time goes to instantiating the libraries' templates again, so the sources of a folder are compiled
# as one. Their private names must therefore differ. `level` replaces the -O3 of a release build.
function(compile_quickly target headers level)
    target_precompile_headers(${target} REUSE_FROM ws_${headers}_headers)
    # A program would get -fPIE, for which the header is not valid.
    target_compile_options(${target} PRIVATE -fPIC "$<$<CONFIG:Release>:${level}>")
    set_target_properties(${target} PROPERTIES UNITY_BUILD ${WEIGHTSCOPE_UNITY} UNITY_BUILD_MODE GROUP)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    foreach(source IN LISTS sources)
        cmake_path(ABSOLUTE_PATH source)
        cmake_path(GET source PARENT_PATH folder)
        cmake_path(RELATIVE_PATH folder BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
        string(MAKE_C_IDENTIFIER "${folder}" group)
        # Highway compiles a kernel's source again for each instruction set, by including it.
        if(NOT source MATCHES "/compute/cpu/|/tensor/cast.cpp|^${PROJECT_BINARY_DIR}")
            set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
        endif()
    endforeach()
endfunction()
