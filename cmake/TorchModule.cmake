# The LibTorch engine, as a module. It links the CPU libraries directly: find_package(Torch) would demand the
# CUDA Toolkit of everyone who has PyTorch's Linux wheel.
function(tell_engine_of_release release)
    set_source_files_properties(inference/engine/engine.cpp PROPERTIES
        COMPILE_DEFINITIONS "WEIGHTSCOPE_TORCH_RELEASE=\"${release}\"")
endfunction()

if(NOT WEIGHTSCOPE_TORCH_DIR)
    tell_engine_of_release(none)
    message(STATUS "Building without the LibTorch module; set WEIGHTSCOPE_TORCH_DIR to run models")
    return()
endif()

pkg_check_modules(pictures REQUIRED IMPORTED_TARGET libjpeg libpng libwebp libwebpdemux libexif)
find_library(csv_library csv REQUIRED)
file(GLOB engine_sources CONFIGURE_DEPENDS inference/engine/*_module.cpp)

# Sets `torch_release`, such as 2.13.
function(add_engine_module target torch)
    if(NOT EXISTS "${torch}/lib/libtorch_cpu.so")
        message(FATAL_ERROR "The LibTorch in ${torch} has no lib/libtorch_cpu.so")
    endif()
    find_file(version_header version.h REQUIRED NO_CACHE NO_DEFAULT_PATH PATHS
        "${torch}/include/torch/headeronly" "${torch}/include/torch/csrc/api/include/torch")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${version_header}")
    file(STRINGS "${version_header}" numbers REGEX "^#define TORCH_VERSION_M(AJ|IN)OR ")
    string(REGEX MATCHALL "[0-9]+" numbers "${numbers}")
    list(JOIN numbers . release)
    set(torch_release ${release} PARENT_SCOPE)

    add_library(${target} MODULE ${engine_sources})
    target_include_directories(${target} PRIVATE "${PROJECT_BINARY_DIR}/include/inference")
    target_include_directories(${target} SYSTEM PRIVATE "${torch}/include" "${torch}/include/torch/csrc/api/include")
    target_link_libraries(${target} PRIVATE
        "${torch}/lib/libtorch_cpu.so" "${torch}/lib/libc10.so" PkgConfig::pictures "${csv_library}")
    # LibTorch's inline checks hold the paths of its headers, and of our sources.
    target_compile_options(${target} PRIVATE "-fmacro-prefix-map=${torch}=torch"
        "-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=")
endfunction()

add_engine_module(ws_engine_module "${WEIGHTSCOPE_TORCH_DIR}")
set_target_properties(ws_engine_module PROPERTIES OUTPUT_NAME weightscope-engine INSTALL_RPATH "$ORIGIN/torch")
tell_engine_of_release(${torch_release})

# For a machine whose PyTorch is of another release. It is taken where WEIGHTSCOPE_LIBTORCH names such a one.
if(WEIGHTSCOPE_OTHER_TORCH_DIR)
    add_engine_module(ws_other_engine_module "${WEIGHTSCOPE_OTHER_TORCH_DIR}")
    set_target_properties(ws_other_engine_module PROPERTIES
        OUTPUT_NAME weightscope-engine-${torch_release} EXPORT_COMPILE_COMMANDS OFF)
endif()
