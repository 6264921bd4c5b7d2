# Stands in for NVIDIA's driver. With this folder in LD_LIBRARY_PATH, any program gets a GPU.
file(GLOB sources CONFIGURE_DEPENDS emulator/*.cpp)
add_library(emulated_driver SHARED ${sources})
set_target_properties(emulated_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET hidden)
target_compile_options(emulated_driver PRIVATE -ffp-contract=off)
# Callers see its handles as opaque pointers, as they do the real driver's.
target_compile_options(emulated_driver PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
