add_library(ws_window_driver STATIC driver.cpp driver.h)
set_target_properties(ws_window_driver PROPERTIES AUTOMOC ON)
target_link_libraries(ws_window_driver PUBLIC ws_test_support ws_views)

# A real X server where there is one, and never the desktop of whoever runs the tests.
find_program(XVFB_RUN xvfb-run)
if(XVFB_RUN)
    set(display "${XVFB_RUN}" --auto-servernum "--server-args=-screen 0 1600x1000x24" env QT_QPA_PLATFORM=xcb)
else()
    set(display env QT_QPA_PLATFORM=offscreen)
endif()

file(GLOB view_tests CONFIGURE_DEPENDS test_*.cpp)
foreach(source IN LISTS view_tests)
    add_qt_test("${source}" ws_window_driver ${display})
endforeach()

add_qt_program(tour.cpp ws_window_driver)
add_qt_program(../bench/window_probe.cpp ws_views)

add_executable(monkey monkey/main.cpp monkey/models.cpp monkey/monkey.cpp)
set_target_properties(monkey PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
target_link_libraries(monkey PRIVATE ws_test_support ws_views)
if(TARGET ws_engine_module)
    add_dependencies(monkey ws_engine_module)
endif()
# So short a run is still filling Qt's caches.
add_test(NAME monkey COMMAND ${display} $<TARGET_FILE:monkey> --seconds 45 --growth 1)
