include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gradfuse)
install(TARGETS gradfuse EXPORT gradfuse INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/gradfuse TYPE INCLUDE)
install(FILES LICENSE NOTICES.md TYPE DOC)
install(EXPORT gradfuse FILE gradfuseConfig.cmake NAMESPACE gradfuse:: DESTINATION ${package_dir})
write_basic_package_version_file(gradfuseConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/gradfuseConfigVersion.cmake DESTINATION ${package_dir})
