add_library(ws_fuzz_targets STATIC targets.cpp)
target_link_libraries(ws_fuzz_targets PUBLIC ws_core)
compile_quickly(ws_fuzz_targets core -O1)

# With any compiler: mutates the seeds at random, for a quick run among the tests.
add_executable(mutate mutate.cpp)
target_link_libraries(mutate PRIVATE ws_fuzz_targets)
set_target_properties(mutate PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

add_custom_target(fuzzers)
if(WEIGHTSCOPE_FUZZERS)
    foreach(name safetensors gguf zip pickle npy distributed folder tokenizer onnx pt2 executorch zero fsdp pipeline)
        add_executable(fuzz_${name} libfuzzer.cpp)
        target_compile_definitions(fuzz_${name} PRIVATE FUZZ_TARGET="${name}")
        target_link_libraries(fuzz_${name} PRIVATE ws_fuzz_targets -fsanitize=fuzzer)
        add_dependencies(fuzzers fuzz_${name})
    endforeach()
else()
    # Compiled all the same, so that the linters see it.
    add_library(ws_fuzz_entry OBJECT libfuzzer.cpp)
    target_compile_definitions(ws_fuzz_entry PRIVATE FUZZ_TARGET="safetensors")
endif()
