# `cmake --install` and CPack. Both give a tree that can be moved. The first uses the other libraries where the build
# found them; the archive has copies, so that it runs on machines without them.

include(CMakePackageConfigHelpers)

set(bundle lib/windlass)
windlass_installable(windlass windlass_shared)

install(TARGETS windlass RUNTIME_DEPENDENCY_SET needed RUNTIME DESTINATION bin)
install(TARGETS windlass_shared EXPORT windlass RUNTIME_DEPENDENCY_SET needed LIBRARY DESTINATION lib)
install(DIRECTORY include/windlass DESTINATION include)

write_basic_package_version_file(windlass-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT windlass NAMESPACE windlass:: FILE windlass-targets.cmake DESTINATION lib/cmake/windlass)
install(FILES cmake/windlass-config.cmake ${PROJECT_BINARY_DIR}/windlass-config-version.cmake
        DESTINATION lib/cmake/windlass)

install(FILES LICENSE README.md CHANGELOG.md DESTINATION share/windlass)
install(DIRECTORY data docs apps/examples DESTINATION share/windlass)

# Only the C library must be the machine's own.
install(RUNTIME_DEPENDENCY_SET needed DESTINATION ${bundle} COMPONENT bundle EXCLUDE_FROM_ALL
        PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(anl|c|dl|m|mvec|pthread|resolv|rt|util)\\.so")
install(CODE "set(library $<TARGET_FILE_NAME:windlass_shared>)\nset(bundle ${bundle})" COMPONENT bundle EXCLUDE_FROM_ALL)
install(CODE [[
  foreach(file bin/windlass lib/${library})
    file(RPATH_SET FILE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/${file}" NEW_RPATH "$ORIGIN/../${bundle}")
  endforeach()
]] COMPONENT bundle EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_FILE_NAME windlass-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};windlass;Unspecified;/" "${PROJECT_BINARY_DIR};windlass;bundle;/")
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
