find_package(Qt6 6.4 REQUIRED COMPONENTS Test)

add_library(ws_test_libraries INTERFACE)
target_link_libraries(ws_test_libraries INTERFACE ws_libraries Qt6::Test $<TARGET_NAME_IF_EXISTS:Qt6::Widgets>)
if(WEIGHTSCOPE_WINDOW)
    add_precompiled_headers(tests ws_test_libraries <QtWidgets> <QTest>)
else()
    add_precompiled_headers(tests ws_test_libraries <QTest>)
endif()
# Optimized and unoptimized code cannot share a precompiled header.
target_compile_options(ws_tests_headers PRIVATE "$<$<CONFIG:Release>:-O0>")

add_library(ws_test_support STATIC support/fixtures.cpp support/registry.cpp)
target_include_directories(ws_test_support PUBLIC .)
target_link_libraries(ws_test_support PUBLIC ws_core ws_test_libraries)
compile_quickly(ws_test_support tests -O0)

# Stand-ins for a failing disk, llama.cpp's log, an old LibTorch, the NVIDIA driver and CUDA modules, each in a folder
# of its own beside bin/.
function(add_fake folder name source)
    add_library(fake_${folder} MODULE fakes/${source})
    target_compile_definitions(fake_${folder} PRIVATE ${ARGN})
    target_include_directories(fake_${folder} PRIVATE
        "${PROJECT_BINARY_DIR}/include/tensor" "${PROJECT_BINARY_DIR}/include/compute")
    set_target_properties(fake_${folder} PROPERTIES
        OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/fakes/${folder}")
    add_dependencies(ws_test_support fake_${folder})
endfunction()
add_fake(faults faults faults.cpp)
add_fake(llama_log llama_log llama_log.cpp)
# It is loaded into programs that have no sanitizer.
set_target_properties(fake_llama_log PROPERTIES COMPILE_OPTIONS -fno-sanitize=all LINK_OPTIONS -fno-sanitize=all)
add_fake(torch torch_cpu old_torch.cpp)
add_fake(driver cuda driver.cpp)
add_fake(nvml nvidia-ml nvml.cpp)
# With the real ones' sonames, a test that has loaded them by path gets them by name too.
set_target_properties(fake_driver PROPERTIES SUFFIX .so.1 LINK_OPTIONS LINKER:-soname,libcuda.so.1)
set_target_properties(fake_nvml PROPERTIES SUFFIX .so.1 LINK_OPTIONS LINKER:-soname,libnvidia-ml.so.1)
add_library(cuda_on_host OBJECT fakes/cuda/host_module.cpp)
target_include_directories(cuda_on_host PUBLIC
    fakes/cuda "${PROJECT_BINARY_DIR}/include/tensor" "${PROJECT_BINARY_DIR}/include/compute")
add_fake(faithful weightscope-cuda12 cuda/runtime.cpp FLAW=None)
add_fake(wrong weightscope-cuda12 cuda/runtime.cpp FLAW=WrongBytes)
add_fake(failing weightscope-cuda12 cuda/runtime.cpp FLAW=NoMemory)
foreach(folder faithful wrong failing)
    target_link_libraries(fake_${folder} PRIVATE cuda_on_host)
endforeach()
add_fake(outdated weightscope-cuda12 unfit_module.cpp VERSION=1 OLDEST_CAPABILITY=75)
add_fake(demanding weightscope-cuda12 unfit_module.cpp VERSION=wsComputeVersion OLDEST_CAPABILITY=80)
add_fake(dependent weightscope-cuda12 unfit_module.cpp VERSION=wsComputeVersion OLDEST_CAPABILITY=75)
add_library(out-of-reach SHARED fakes/dependency.cpp)
set_target_properties(out-of-reach PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/fakes/elsewhere")
target_link_libraries(fake_dependent PRIVATE -Wl,--no-as-needed out-of-reach)
set_target_properties(fake_dependent PROPERTIES SKIP_BUILD_RPATH ON)

if(Qt6_VERSION VERSION_GREATER_EQUAL 6.8)
    add_compile_options(-Wno-conversion) # Its QTRY macros narrow a timeout.
endif()

function(add_test_program name library)
    add_executable(${name} ${ARGN})
    set_target_properties(${name} PROPERTIES AUTOMOC ON RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
    target_link_libraries(${name} PRIVATE ${library})
    compile_quickly(${name} tests -O0)
endfunction()

# One program for the test_*.cpp of a folder, and a test for each. Further arguments are the command that they run under.
function(add_qt_tests program folder library)
    file(GLOB sources CONFIGURE_DEPENDS "${folder}/test_*.cpp")
    add_test_program(${program} ${library} "${folder}/main.cpp" ${sources})
    foreach(source IN LISTS sources)
        get_filename_component(name "${source}" NAME_WE)
        add_test(NAME ${name} COMMAND ${ARGN} $<TARGET_FILE:${program}> ${name})
    endforeach()
endfunction()

add_qt_tests(core_tests core ws_test_support)

if(WEIGHTSCOPE_WINDOW)
    # In this folder, since Qt Test defines its path, and the precompiled header must have the same.
    include(views/Targets.cmake)
endif()

add_subdirectory(fuzz)

if(WEIGHTSCOPE_PYTHON)
    add_test(NAME reference COMMAND "${WEIGHTSCOPE_PYTHON}" -m pytest -q --numprocesses logical --dist worksteal
        WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
    set_tests_properties(reference PROPERTIES
        ENVIRONMENT "WEIGHTSCOPE_BUILD=${PROJECT_BINARY_DIR}" TIMEOUT 2400 RUN_SERIAL ON)
else()
    message(STATUS "Skipping the reference tests; set WEIGHTSCOPE_PYTHON to run them")
endif()
