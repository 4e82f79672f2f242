cmake_minimum_required(VERSION 3.25)
project(Weightscope VERSION 0.1.0 LANGUAGES CXX)

option(WEIGHTSCOPE_WINDOW "Build the window, which needs Qt 6" ON)
option(WEIGHTSCOPE_CUDA "Build the CUDA module if nvcc is found" ON)
option(WEIGHTSCOPE_TESTS "Build the tests, which need Qt Test" ON)
set(WEIGHTSCOPE_TORCH_DIR "" CACHE PATH "LibTorch: the folder with include/ and lib/. Empty builds without it")
set(WEIGHTSCOPE_PYTHON "" CACHE FILEPATH "A Python with installer/python/test.txt, for the reference tests")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

# The program finds its modules and the sample relative to itself, laid out as they would be installed.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/weightscope")
file(GLOB sample_files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/resources/sample" resources/sample/*)
foreach(file IN LISTS sample_files)
    configure_file("resources/sample/${file}" "share/weightscope/toy-llama/${file}" COPYONLY)
endforeach()

find_program(CCACHE ccache)
if(CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER "${CCACHE}")
endif()

# Without contraction, a product and a sum round as they do in the libraries whose bytes we match.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow;-Wconversion;-ffp-contract=off>")
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # GCC 12 reports impossible overlaps inside std::string (GCC bug 105329).
    add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>")
endif()

add_subdirectory(core)
if(WEIGHTSCOPE_WINDOW)
    find_package(Qt6 6.4 REQUIRED COMPONENTS Widgets PrintSupport)
    find_package(QCustomPlotQt6 REQUIRED)
    add_subdirectory(views)
endif()
add_subdirectory(app)
if(WEIGHTSCOPE_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
