add_library(ws_window_driver STATIC views/driver.cpp views/driver.h)
set_target_properties(ws_window_driver PROPERTIES AUTOMOC ON)
target_link_libraries(ws_window_driver PUBLIC ws_test_support ws_views)
compile_quickly(ws_window_driver tests -O0)

# A real X server where there is one, and never the desktop of whoever runs the tests.
find_program(XVFB_RUN xvfb-run)
if(XVFB_RUN)
    set(display "${XVFB_RUN}" --auto-servernum "--server-args=-screen 0 1600x1000x24" env QT_QPA_PLATFORM=xcb)
else()
    set(display env QT_QPA_PLATFORM=offscreen)
endif()

add_qt_tests(view_tests views ws_window_driver ${display})
add_test_program(tour ws_window_driver views/tour.cpp)
add_test_program(monkey "ws_test_support;ws_views" views/monkey/main.cpp views/monkey/models.cpp views/monkey/monkey.cpp)
add_test_program(window_probe "ws_test_support;ws_views" bench/window_probe.cpp)
if(TARGET ws_engine_module)
    add_dependencies(monkey ws_engine_module)
endif()
# So short a run is still filling Qt's caches.
add_test(NAME monkey COMMAND ${display} $<TARGET_FILE:monkey> --seconds 45 --growth 1)
