find_package(CLI11 REQUIRED)

foreach(example burgers cart_pole fashion_mnist)
  add_executable(${example} ${example}/main.cpp)
  target_include_directories(${example} PRIVATE .)
  target_link_libraries(${example} PRIVATE gradfuse::gradfuse CLI11::CLI11)
endforeach()
