# Two Debian packages: LibTorch is large, and only running models and singular values need it.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME weightscope)
set(CPACK_PACKAGE_CONTACT Weightscope)
set(CPACK_PACKAGING_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_THREADS 0)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

# The first line of a description is the summary.
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_NAME weightscope)
set(CPACK_DEBIAN_PROGRAMS_DESCRIPTION
    "Inspector and editor for model checkpoints
Opens a checkpoint of any size, shows its weights and parameter counts, previews
pruning, padding and quantization, and exports models for transformers, vLLM
and llama.cpp. It has a window and a command line.")
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_RECOMMENDS "weightscope-engine")
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_DEPENDS "libcurl4, ca-certificates")
if(WEIGHTSCOPE_WINDOW)
    string(APPEND CPACK_DEBIAN_PROGRAMS_PACKAGE_DEPENDS ", qt6-qpa-plugins, fonts-inter")
    string(APPEND CPACK_DEBIAN_PROGRAMS_PACKAGE_RECOMMENDS ", qt6-wayland")
endif()

set(CPACK_DEBIAN_ENGINE_PACKAGE_NAME weightscope-engine)
set(CPACK_DEBIAN_ENGINE_PACKAGE_DEPENDS "weightscope (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_ENGINE_DESCRIPTION
    "Engine that runs models for Weightscope
LibTorch for the CPU, with which Weightscope runs models and computes singular
values.")
include(CPack)
