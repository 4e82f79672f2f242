# Compiles the text of the families' descriptions in, so that the program needs no files beside it.
file(GLOB_RECURSE description_files CONFIGURE_DEPENDS architecture/*.jsonc)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${description_files})
set(description_rows "")
foreach(file IN LISTS description_files)
    file(READ "${file}" text)
    string(REGEX MATCH "([^/]+/[^/]+)\\.jsonc$" name "${file}")
    string(APPEND description_rows "{\"${CMAKE_MATCH_1}\", R\"json(${text})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/descriptions.cpp" @ONLY CONTENT [[
#include "architecture/descriptions.h"
std::span<const ws::DescriptionFile> ws::descriptionFiles() {
    static constexpr DescriptionFile files[]{@description_rows@};
    return files;
}
]])
target_sources(ws_architecture PRIVATE "${PROJECT_BINARY_DIR}/descriptions.cpp")
