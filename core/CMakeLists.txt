find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libdeflate REQUIRED IMPORTED_TARGET libdeflate)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(oniguruma REQUIRED IMPORTED_TARGET oniguruma>=6.9.7)
pkg_check_modules(icu REQUIRED IMPORTED_TARGET icu-uc)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(protobuf REQUIRED IMPORTED_TARGET protobuf-lite)
# Only the headers of these two: libcurl is loaded on first use, and FlatBuffers are read without a library.
pkg_check_modules(curl REQUIRED libcurl>=7.85)
find_path(FLATBUFFERS_HEADERS flatbuffers/flatbuffers.h REQUIRED)

add_library(ws_libraries INTERFACE)
target_link_libraries(ws_libraries INTERFACE
    fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json simdjson::simdjson hwy::hwy Threads::Threads)
add_precompiled_headers(core ws_libraries)

# Each folder is a library that sees only its own headers and those of the folders listed before it, so an
# include in the wrong direction does not compile.
set(layers base tensor hardware compute formats architecture tokenizer model analysis inference memory edit export study
    doctor)
# These never loop over a tensor's values.
set(lightly_optimized hardware memory study doctor)
set(previous "")
foreach(layer IN LISTS layers)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${layer}/*.cpp")
    list(FILTER sources EXCLUDE REGEX "_module\\.cpp$")
    add_library(ws_${layer} STATIC ${sources})
    set(view "${PROJECT_BINARY_DIR}/include/${layer}")
    file(MAKE_DIRECTORY "${view}")
    file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${layer}" "${view}/${layer}" SYMBOLIC)
    target_include_directories(ws_${layer} PUBLIC "${view}")
    target_link_libraries(ws_${layer} PUBLIC ${previous})
    if(layer IN_LIST lightly_optimized)
        compile_quickly(ws_${layer} core -O1)
    else()
        compile_quickly(ws_${layer} core -O3)
    endif()
    set(previous ws_${layer})
endforeach()
add_library(ws_core ALIAS ws_doctor)

target_link_libraries(ws_base PUBLIC ws_libraries PRIVATE PkgConfig::icu PkgConfig::oniguruma PkgConfig::xxhash
    ${CMAKE_DL_LIBS})
target_link_libraries(ws_formats PRIVATE ZLIB::ZLIB PkgConfig::libdeflate OpenSSL::Crypto PkgConfig::protobuf)
target_include_directories(ws_base SYSTEM PRIVATE ${curl_INCLUDE_DIRS})
target_include_directories(ws_formats SYSTEM PRIVATE "${FLATBUFFERS_HEADERS}")
target_link_libraries(ws_tokenizer PRIVATE PkgConfig::icu)
target_link_libraries(ws_model PRIVATE PkgConfig::yaml)
include("${PROJECT_SOURCE_DIR}/cmake/Descriptions.cmake")
set_source_files_properties(doctor/machine_text.cpp PROPERTIES
    COMPILE_DEFINITIONS "WEIGHTSCOPE_VERSION=\"${PROJECT_VERSION}\"")

include("${PROJECT_SOURCE_DIR}/cmake/CudaModule.cmake")
include("${PROJECT_SOURCE_DIR}/cmake/TorchModule.cmake")
