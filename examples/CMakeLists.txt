find_package(CLI11 REQUIRED)

add_executable(fashion_mnist fashion_mnist/main.cpp)
target_link_libraries(fashion_mnist PRIVATE gradfuse::gradfuse CLI11::CLI11)
