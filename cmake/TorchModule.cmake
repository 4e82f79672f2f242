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
if(NOT EXISTS "${WEIGHTSCOPE_TORCH_DIR}/lib/libtorch_cpu.so")
    message(FATAL_ERROR "WEIGHTSCOPE_TORCH_DIR (${WEIGHTSCOPE_TORCH_DIR}) has no lib/libtorch_cpu.so")
endif()

find_file(torch_version_header version.h REQUIRED NO_CACHE NO_DEFAULT_PATH PATHS
    "${WEIGHTSCOPE_TORCH_DIR}/include/torch/headeronly" "${WEIGHTSCOPE_TORCH_DIR}/include/torch/csrc/api/include/torch")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${torch_version_header}")
file(STRINGS "${torch_version_header}" numbers REGEX "^#define TORCH_VERSION_M(AJ|IN)OR ")
string(REGEX MATCHALL "[0-9]+" numbers "${numbers}")
list(JOIN numbers . torch_release)
tell_engine_of_release(${torch_release})

pkg_check_modules(pictures REQUIRED IMPORTED_TARGET libjpeg libpng libwebp libwebpdemux libexif)
find_library(csv_library csv REQUIRED)

file(GLOB engine_sources CONFIGURE_DEPENDS inference/engine/*_module.cpp)
add_library(ws_engine_module MODULE ${engine_sources})
target_include_directories(ws_engine_module PRIVATE "${PROJECT_BINARY_DIR}/include/inference")
target_include_directories(ws_engine_module SYSTEM PRIVATE
    "${WEIGHTSCOPE_TORCH_DIR}/include" "${WEIGHTSCOPE_TORCH_DIR}/include/torch/csrc/api/include")
target_link_libraries(ws_engine_module PRIVATE
    "${WEIGHTSCOPE_TORCH_DIR}/lib/libtorch_cpu.so" "${WEIGHTSCOPE_TORCH_DIR}/lib/libc10.so"
    PkgConfig::pictures "${csv_library}")
# LibTorch's inline checks hold the paths of its headers, and of our sources.
target_compile_options(ws_engine_module PRIVATE "-fmacro-prefix-map=${WEIGHTSCOPE_TORCH_DIR}=torch"
    "-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=")
set_target_properties(ws_engine_module PROPERTIES OUTPUT_NAME weightscope-engine INSTALL_RPATH "$ORIGIN/torch")
