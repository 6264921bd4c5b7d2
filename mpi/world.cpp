#include <gradfuse/dist.h>
#include <mpi.h>

#include <cstdlib>

// An error within MPI ends the job, which is MPI's default.
namespace gradfuse::detail {
namespace {

bool holds(int (*query)(int*)) {
  int answer = 0;
  query(&answer);
  return answer != 0;
}

/// MPI calls this as it ends, also if it is the program that ends it.
int leave(MPI_Comm, int, void* communicator, void*) {
  static_cast<const Communicator*>(communicator)->leave();
  return MPI_SUCCESS;
}

const Communicator* join() {
  if (holds(MPI_Finalized)) throw Error("dist: MPI has been finalised");
  if (!holds(MPI_Initialized)) {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    std::atexit([] {
      if (!holds(MPI_Finalized)) MPI_Finalize();
    });
  }
  // The program's own messages never meet these.
  MPI_Comm world = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &world);
  const auto sum = [world](std::span<std::byte> data, DType dtype) {
    MPI_Datatype type = dtype == float32 ? MPI_FLOAT : dtype == float64 ? MPI_DOUBLE : MPI_INT64_T;
    MPI_Allreduce(MPI_IN_PLACE, data.data(), static_cast<int>(data.size() / itemsize(dtype)), type,
                  MPI_SUM, world);
  };
  const auto broadcast = [world](std::span<std::byte> data, int root) {
    MPI_Bcast(data.data(), static_cast<int>(data.size()), MPI_BYTE, root, world);
  };
  Transport transport{0, 0, sum, broadcast};
  MPI_Comm_rank(world, &transport.rank);
  MPI_Comm_size(world, &transport.size);

  auto* communicator = new Communicator(std::move(transport));
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, leave, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, communicator);
  return communicator;
}

}  // namespace

const Communicator& mpi_world() {
  static const Communicator* const world = join();
  return *world;
}

}  // namespace gradfuse::detail
