#include <iostream>

#include "command_line.h"

int main(int argc, char** argv) try {
  return gradfuse::detail::run_command({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::cerr << "gradfuse: " << error.what() << "\n";
  return 1;
}
