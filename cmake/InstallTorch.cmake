# Run when installing. Copies the LibTorch in torch_dir, as far as the CPU needs it, with its licences.
cmake_policy(VERSION 3.25)

file(REAL_PATH "${torch_dir}" torch_dir)
# A wheel has its NVIDIA libraries and all licences beside it.
cmake_path(GET torch_dir PARENT_PATH packages)
set(libraries "${torch_dir}/lib/libtorch_cpu.so")
file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${libraries} RESOLVED_DEPENDENCIES_VAR needed)
foreach(library IN LISTS needed)
    cmake_path(IS_PREFIX torch_dir "${library}" NORMALIZE is_own)
    if(is_own OR library MATCHES "/nvidia/")
        list(APPEND libraries "${library}")
    endif()
endforeach()
# Each looks for the others in its own folder.
file(INSTALL ${libraries} DESTINATION "${CMAKE_INSTALL_PREFIX}/lib/weightscope/torch" FOLLOW_SYMLINK_CHAIN)

set(notices "${CMAKE_INSTALL_PREFIX}/share/doc/weightscope-engine")
file(GLOB licences "${packages}/torch-*.dist-info/licenses")
if(NOT licences)
    message(WARNING "This LibTorch came without its licences; add them to ${notices} before you pass it on")
endif()
foreach(package torch nvidia_cuda_runtime nvidia_cuda_cupti)
    file(GLOB licences "${packages}/${package}-*.dist-info/licenses")
    if(licences AND (package STREQUAL "torch" OR libraries MATCHES "/nvidia/"))
        file(INSTALL "${licences}/" DESTINATION "${notices}/${package}")
    endif()
endforeach()
