// Rank 1 ends with no call of `dist`, while rank 0 asks for the size and sends. With the argument
// "starts_mpi", the program starts and ends MPI itself.

#include <gradfuse/gradfuse.h>
#include <mpi.h>

#include <cstdlib>
#include <iostream>
#include <thread>

int main(int /*count*/, char** arguments) {
  const bool starts_mpi = std::string_view(arguments[1]) == "starts_mpi";
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
  if (starts_mpi) MPI_Init(nullptr, nullptr);
  if (rank && std::string_view(rank) == "0") {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    std::cout << gradfuse::dist::world_size() << " ranks: ";
    try {
      gradfuse::dist::all_reduce(gradfuse::ones(1));
    } catch (const gradfuse::Error& error) {
      std::cout << error.what() << "\n";
    }
  }
  if (starts_mpi) MPI_Finalize();
}
