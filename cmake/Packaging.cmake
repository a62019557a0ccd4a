# What CPack packs. scripts/package runs it, and docs/releasing.md lists the files.

string(REPLACE x86_64 amd64 architecture ${CMAKE_SYSTEM_PROCESSOR})
string(REPLACE aarch64 arm64 architecture ${architecture})

# Krew installs one file on any Linux, so this is the CLI again, with every library inside.
add_executable(static_plugin EXCLUDE_FROM_ALL packaging/fmt.cpp $<TARGET_OBJECTS:whichrank>)
foreach(library cli recording monitor judge diagnosis stall waits evidence rules host jobs protocol fabric model base)
  target_link_libraries(static_plugin PRIVATE $<TARGET_FILE:${library}>)
  add_dependencies(static_plugin ${library})
endforeach()
target_link_libraries(static_plugin PRIVATE whichrank_settings -static -lyaml-cpp -lre2 -lhs
  -larchive -lzstd -llzma -lbz2 -lnettle -lz)
set_target_properties(static_plugin PROPERTIES OUTPUT_NAME kubectl-whichrank RUNTIME_OUTPUT_DIRECTORY krew)
install(TARGETS static_plugin DESTINATION . COMPONENT krew EXCLUDE_FROM_ALL)
install(FILES LICENSE DESTINATION . COMPONENT krew EXCLUDE_FROM_ALL)
foreach(package libc6 gcc-12-base libcli11-dev libfmt-dev libre2-dev libvectorscan-dev libyaml-cpp-dev
    nlohmann-json3-dev zlib1g-dev libarchive-dev libzstd-dev liblzma-dev libbz2-dev nettle-dev libspdlog-dev libutfcpp-dev)
  install(FILES ${CMAKE_SYSROOT}/usr/share/doc/${package}/copyright RENAME ${package} DESTINATION licences
    COMPONENT krew EXCLUDE_FROM_ALL OPTIONAL)
endforeach()

install(FILES packaging/README.md DESTINATION . COMPONENT tarball EXCLUDE_FROM_ALL)
install(FILES LICENSE RENAME copyright DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT debian EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/packaging/components.cmake)
set(CPACK_PACKAGE_FILE_NAME whichrank-${PROJECT_VERSION}-linux-${architecture})
set(CPACK_PACKAGE_CONTACT "The whichrank project")
set(CPACK_STRIP_FILES ON)

set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
set(CPACK_ARCHIVE_MAIN_FILE_NAME ${CPACK_PACKAGE_FILE_NAME})
set(CPACK_ARCHIVE_KREW_FILE_NAME kubectl-${CPACK_PACKAGE_FILE_NAME})

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${architecture})
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME whichrank)
set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS ibverbs-providers) # opened at run time, so dpkg-shlibdeps cannot see them
set(CPACK_DEBIAN_MAIN_PACKAGE_SUGGESTS "kubectl | kubernetes-client, whichrank-rocm")
set(CPACK_DEBIAN_MAIN_DESCRIPTION
  "The command line and kubectl plugin, the preflight with its CUDA probes,\nthe sidecar, the agent and the operator.")
set(CPACK_DEBIAN_ROCM_PACKAGE_DEPENDS "whichrank (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_ROCM_DESCRIPTION "The preflight's probes for AMD GPUs.")

include(CPack)
