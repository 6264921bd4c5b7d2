# What the library itself needs. None of it appears in a public header.
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
# libzip's own package fails on Debian unless its command-line tools are installed too.
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)

# LLVM's package accepts only its exact version, so the range is checked here.
find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-19)
if(LLVM_VERSION_MAJOR LESS 18)
  message(FATAL_ERROR "gradfuse needs LLVM 18 or newer, but found ${LLVM_VERSION}. Set LLVM_DIR.")
endif()
llvm_map_components_to_libnames(GRADFUSE_LLVM_LIBRARIES orcjit x86codegen aarch64codegen)
