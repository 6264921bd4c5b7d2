set(GRADFUSE_FUZZ_LIMIT "-runs=300;-seed=1" CACHE STRING "libFuzzer's flags for how long a target runs")

add_executable(fuzz main.cpp targets.cpp)
target_link_libraries(fuzz PRIVATE gradfuse_objects )
target_include_directories(fuzz PRIVATE ..)
target_compile_definitions(fuzz PRIVATE TEST_FOLDER="${PROJECT_SOURCE_DIR}/tests")
target_compile_options(fuzz PRIVATE -fsanitize=fuzzer)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)

foreach(target cache_entry einsum idx npy npz onnx program safetensors)
  add_suite(fuzz_${target} COMMAND fuzz --target=${target} corpus/${target} ${GRADFUSE_FUZZ_LIMIT}
    -artifact_prefix=${target}- -max_len=32768 -timeout=20 -print_final_stats=1)
endforeach()
