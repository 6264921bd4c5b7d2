// Rank 1 starts and ends MPI itself with no call of `dist`, while rank 0 asks its size and sends.

#include <gradfuse/gradfuse.h>
#include <mpi.h>

#include <iostream>

int main() {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) std::cout << gradfuse::dist::world_size() << " ranks: ";
  MPI_Barrier(MPI_COMM_WORLD);
  try {
    if (rank == 0) gradfuse::dist::all_reduce(gradfuse::ones(1));
  } catch (const gradfuse::Error& error) {
    std::cout << error.what() << "\n";
  }
  MPI_Finalize();
}
