find_package(CLI11 REQUIRED)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(weightscope ${cli_sources})
target_link_libraries(weightscope PRIVATE ws_core CLI11::CLI11)
compile_quickly(weightscope core -O3)
set_source_files_properties(cli/main.cpp gui/main.cpp PROPERTIES
    COMPILE_DEFINITIONS "WEIGHTSCOPE_VERSION=\"${PROJECT_VERSION}\"")

# The man page and the shells' completions are made from the table of commands.
set(described "")
function(describe_commands file)
    set(path "${PROJECT_BINARY_DIR}/share/${file}")
    get_filename_component(folder "${path}" DIRECTORY)
    file(MAKE_DIRECTORY "${folder}")
    add_custom_command(OUTPUT "${path}" COMMAND weightscope ${ARGN} > "${path}" DEPENDS weightscope VERBATIM)
    set(described ${described} "${path}" PARENT_SCOPE)
endfunction()
describe_commands(man/man1/weightscope.1 --print-man-page)
describe_commands(bash-completion/completions/weightscope --print-completion bash)
describe_commands(zsh/vendor-completions/_weightscope --print-completion zsh)
describe_commands(fish/vendor_completions.d/weightscope.fish --print-completion fish)
add_custom_target(descriptions ALL DEPENDS ${described})
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    # Such a program may need help to start, and is not installed.
    set_target_properties(descriptions PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

if(WEIGHTSCOPE_WINDOW)
    add_executable(weightscope-gui gui/main.cpp)
    target_link_libraries(weightscope-gui PRIVATE ws_views)
    compile_quickly(weightscope-gui window -O1)
endif()

# Everything that a user runs, without the tests.
add_custom_target(programs)
foreach(part descriptions weightscope-gui ws_cuda_module ws_engine_module ws_other_engine_module)
    if(TARGET ${part})
        add_dependencies(programs ${part})
    endif()
endforeach()
