find_package(benchmark REQUIRED)

# Benchmarks run in this order. A child inherits its parent's peak memory, so processes come first.
add_executable(gradfuse_bench
  main.cpp processes.cpp arm.cpp capture.cpp derivatives.cpp growth.cpp kernels.cpp peak.cpp
  real_time.cpp tape.cpp training.cpp)
target_link_libraries(gradfuse_bench PRIVATE gradfuse::gradfuse benchmark::benchmark)
# The peak is that of this machine's widest fused multiply-add.
set_source_files_properties(peak.cpp PROPERTIES COMPILE_OPTIONS "-march=native;-ffp-contract=fast")
# Hand-written code gets this machine's instructions too.
set_source_files_properties(arm.cpp real_time.cpp
  PROPERTIES COMPILE_OPTIONS "-O3;-march=native;-ffp-contract=fast")
if(TARGET fashion_mnist)
  add_dependencies(gradfuse_bench fashion_mnist)
  target_compile_definitions(gradfuse_bench PRIVATE DEMO_PATH="$<TARGET_FILE:fashion_mnist>")
endif()
