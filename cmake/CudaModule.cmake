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

set(CMAKE_CUDA_ARCHITECTURES OFF CACHE STRING "Compute capabilities to compile for. OFF takes 7.5 to 12.0")
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 11.8)
    message(STATUS "Building without the CUDA module, which needs CUDA 11.8 or newer")
    return()
endif()
string(REGEX MATCH "^[0-9]+" cuda_major "${CMAKE_CUDA_COMPILER_VERSION}")

add_library(ws_cuda_module MODULE compute/cuda/module.cu)
target_include_directories(ws_cuda_module PRIVATE
    "${PROJECT_BINARY_DIR}/include/tensor" "${PROJECT_BINARY_DIR}/include/compute")
# A fused multiply-add rounds once where the CPU rounds twice. A test reads the uncompressed PTX to see that none is left.
target_compile_options(ws_cuda_module PRIVATE --fmad=false --no-compress -Xcompiler=-Wall,-Wextra)
set_target_properties(ws_cuda_module PROPERTIES
    OUTPUT_NAME "weightscope-cuda${cuda_major}"
    CUDA_STANDARD 17
    CUDA_RUNTIME_LIBRARY Static
    CUDA_VISIBILITY_PRESET hidden)

if(NOT CMAKE_CUDA_ARCHITECTURES)
    # Machine code runs on the later minor versions of its capability, and the driver compiles the PTX for any other.
    # The kernels use nothing newer than 7.5, so all are made from that one PTX.
    set(codes compute_75,sm_75,sm_80,sm_90)
    if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
        string(APPEND codes ,sm_100,sm_120)
    endif()
    target_compile_options(ws_cuda_module PRIVATE "--generate-code=arch=compute_75,code=[${codes}]")
endif()
