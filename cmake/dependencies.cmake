# What the library itself needs. None of it appears in a public header.
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
# libzip's own package fails on Debian unless its command-line tools are installed too.
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)

# LLVM's package accepts only its exact version, so the range is checked here.
find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-19)
if(LLVM_VERSION_MAJOR LESS 18)
  message(FATAL_ERROR "gradfuse needs LLVM 18 or newer, but found ${LLVM_VERSION}. Set LLVM_DIR.")
endif()
llvm_map_components_to_libnames(GRADFUSE_LLVM_LIBRARIES orcjit x86codegen aarch64codegen)

# LAPACK is a private copy with no threads of its own, so it meets neither NumPy's copy nor PyTorch's,
# and the pool's threads can share its products. Debian keeps that build in a folder of its own.
set(BLA_STATIC ON)
set(BLA_VENDOR OpenBLAS)
list(PREPEND CMAKE_LIBRARY_PATH /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-serial)
find_library(FORTRAN_LIBRARY NAMES gfortran libgfortran.so.5 REQUIRED)
# The module's trial program needs these to link, and the module does not know that.
set(standard_libraries "${CMAKE_C_STANDARD_LIBRARIES}")
string(APPEND CMAKE_C_STANDARD_LIBRARIES " ${FORTRAN_LIBRARY} -lm")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CMAKE_C_STANDARD_LIBRARIES)
find_package(LAPACK REQUIRED)
set(CMAKE_C_STANDARD_LIBRARIES "${standard_libraries}")
