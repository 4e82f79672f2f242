# The folders are fixed, since the programs find their modules and the sample relative to themselves.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME programs)

install(TARGETS weightscope DESTINATION bin)
if(TARGET ws_cuda_module)
    install(TARGETS ws_cuda_module DESTINATION lib/weightscope)
endif()
install(DIRECTORY
    "${PROJECT_BINARY_DIR}/share/weightscope" "${PROJECT_BINARY_DIR}/share/man" "${PROJECT_BINARY_DIR}/share/bash-completion"
    "${PROJECT_BINARY_DIR}/share/zsh" "${PROJECT_BINARY_DIR}/share/fish"
    DESTINATION share)
install(FILES README.md CHANGELOG.md NOTICES.md DESTINATION share/doc/weightscope)
install(DIRECTORY docs DESTINATION share/doc/weightscope)
foreach(package libcli11-dev libflatbuffers-dev libfmt-dev libhwy-dev libsimdjson-dev libspdlog-dev nlohmann-json3-dev)
    install(FILES /usr/share/doc/${package}/copyright DESTINATION share/doc/weightscope/licenses RENAME ${package} OPTIONAL)
endforeach()

if(WEIGHTSCOPE_WINDOW)
    set(desktop installer/desktop/org.weightscope.Weightscope)
    install(TARGETS weightscope-gui DESTINATION bin)
    install(FILES ${desktop}.desktop DESTINATION share/applications)
    install(FILES ${desktop}.svg DESTINATION share/icons/hicolor/scalable/apps)
    install(FILES ${desktop}.metainfo.xml DESTINATION share/metainfo)
    install(FILES ${desktop}.xml DESTINATION share/mime/packages)
    install(FILES installer/weightscope-gui.1 DESTINATION share/man/man1)
endif()

if(TARGET ws_engine_module)
    install(TARGETS ws_engine_module DESTINATION lib/weightscope COMPONENT engine)
    if(TARGET ws_other_engine_module)
        install(TARGETS ws_other_engine_module DESTINATION lib/weightscope COMPONENT engine)
    endif()
    install(CODE "set(torch_dir [[${WEIGHTSCOPE_TORCH_DIR}]])" COMPONENT engine)
    install(SCRIPT cmake/InstallTorch.cmake COMPONENT engine)
endif()
