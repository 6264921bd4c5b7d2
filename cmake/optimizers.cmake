# Ceres and Ipopt, for the examples and the tests of their headers. The library links neither.
find_package(PkgConfig REQUIRED)
pkg_check_modules(Ipopt REQUIRED IMPORTED_TARGET ipopt)
# Ceres's own package would link the static LAPACK that has been found for the library.
find_library(CERES_LIBRARY ceres REQUIRED)
pkg_check_modules(Glog REQUIRED IMPORTED_TARGET libglog)
set(ceres_libraries ${CERES_LIBRARY} PkgConfig::Glog Eigen3::Eigen)
