# The CUDA back end, as a module whose name carries its CUDA version. With the static runtime it needs only
# the driver.
include(CheckLanguage)
if(WEIGHTSCOPE_CUDA)
    if(NOT CMAKE_CUDA_COMPILER)
        unset(CMAKE_CUDA_COMPILER CACHE) # Looks again, in case the toolkit was installed since.
    endif()
    check_language(CUDA)
endif()
if(NOT WEIGHTSCOPE_CUDA OR NOT CMAKE_CUDA_COMPILER)
    message(STATUS "Building without the CUDA module")
    return()
endif()

# This includes PTX, which the driver compiles for any newer GPU.
set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "Compute capabilities to compile for")
enable_language(CUDA)
string(REGEX MATCH "^[0-9]+" cuda_major "${CMAKE_CUDA_COMPILER_VERSION}")

add_library(ws_cuda_module MODULE compute/cuda/module.cu)
target_include_directories(ws_cuda_module PRIVATE
    "${PROJECT_BINARY_DIR}/include/tensor" "${PROJECT_BINARY_DIR}/include/compute")
target_compile_options(ws_cuda_module PRIVATE --fmad=false -Xcompiler=-Wall,-Wextra)
set_target_properties(ws_cuda_module PROPERTIES
    OUTPUT_NAME "weightscope-cuda${cuda_major}"
    CUDA_STANDARD 17
    CUDA_RUNTIME_LIBRARY Static
    CUDA_VISIBILITY_PRESET hidden)
