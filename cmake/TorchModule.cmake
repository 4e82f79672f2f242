# The LibTorch engine, as a module. It links the CPU libraries directly: find_package(Torch) would demand the
# CUDA Toolkit of everyone who has PyTorch's Linux wheel.
if(NOT WEIGHTSCOPE_TORCH_DIR)
    message(STATUS "Building without the LibTorch module; set WEIGHTSCOPE_TORCH_DIR to run models")
    return()
endif()
if(NOT EXISTS "${WEIGHTSCOPE_TORCH_DIR}/lib/libtorch_cpu.so")
    message(FATAL_ERROR "WEIGHTSCOPE_TORCH_DIR (${WEIGHTSCOPE_TORCH_DIR}) has no lib/libtorch_cpu.so")
endif()

file(GLOB engine_sources CONFIGURE_DEPENDS engine/*_module.cpp)
add_library(ws_engine_module MODULE ${engine_sources})
target_include_directories(ws_engine_module PRIVATE "${PROJECT_BINARY_DIR}/include/engine")
target_include_directories(ws_engine_module SYSTEM PRIVATE
    "${WEIGHTSCOPE_TORCH_DIR}/include" "${WEIGHTSCOPE_TORCH_DIR}/include/torch/csrc/api/include")
target_link_libraries(ws_engine_module PRIVATE
    "${WEIGHTSCOPE_TORCH_DIR}/lib/libtorch_cpu.so" "${WEIGHTSCOPE_TORCH_DIR}/lib/libc10.so")
set_target_properties(ws_engine_module PROPERTIES OUTPUT_NAME weightscope-engine)
