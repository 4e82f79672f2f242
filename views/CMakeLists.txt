add_library(ws_window_libraries INTERFACE)
target_link_libraries(ws_window_libraries INTERFACE ws_libraries Qt6::Widgets)
add_precompiled_headers(window ws_window_libraries <QtWidgets>)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.h)
add_library(ws_views STATIC ${sources})
set_target_properties(ws_views PROPERTIES AUTOMOC ON)
qt_add_resources(ws_views style PREFIX / BASE ../resources FILES ../resources/style.qss)
target_include_directories(ws_views PUBLIC .)
target_link_libraries(ws_views PUBLIC ws_core Qt6::Widgets PRIVATE QCustomPlotQt6::QCustomPlotQt6)
compile_quickly(ws_views window -O1)

# The Help menu finds the manual relative to the program, in the build tree as in an installed one.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/share/doc/weightscope")
foreach(entry README.md CHANGELOG.md NOTICES.md docs)
    file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${entry}" "${PROJECT_BINARY_DIR}/share/doc/weightscope/${entry}" SYMBOLIC)
endforeach()
