find_package(CLI11 REQUIRED)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(weightscope ${cli_sources})
target_link_libraries(weightscope PRIVATE ws_core CLI11::CLI11)
set_source_files_properties(cli/main.cpp gui/main.cpp PROPERTIES
    COMPILE_DEFINITIONS "WEIGHTSCOPE_VERSION=\"${PROJECT_VERSION}\"")

if(WEIGHTSCOPE_WINDOW)
    add_executable(weightscope-gui gui/main.cpp)
    target_link_libraries(weightscope-gui PRIVATE ws_views)
endif()

# Everything that a user runs, without the tests.
add_custom_target(programs)
foreach(part weightscope weightscope-gui ws_cuda_module ws_engine_module)
    if(TARGET ${part})
        add_dependencies(programs ${part})
    endif()
endforeach()
