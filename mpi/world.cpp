#include <dlfcn.h>
#include <gradfuse/training/dist.h>
#include <mpi.h>

#include <array>
#include <cstdlib>
#include <string>

// An error within MPI ends the job, which is MPI's default.
namespace gradfuse::detail {
namespace {

bool holds(int (*query)(int*)) {
  int answer = 0;
  query(&answer);
  return answer != 0;
}

bool serves_this_thread() {
  int level = 0;
  MPI_Query_thread(&level);
  return level >= MPI_THREAD_SERIALIZED || holds(MPI_Is_thread_main);
}

/// A rank that ends with no channel tells the launcher's name service. A message might meet the
/// program's own, and a collective call would wait for ranks that never use this library.
constexpr const char* ended_service = "gradfuse-ended";

/// Whether `use(options)` succeeds. It fails for a name that is missing or taken, which is no
/// error.
bool with_name_service(FunctionRef<int(MPI_Info)> use) {
  MPI_Info options = MPI_INFO_NULL;
  MPI_Info_create(&options);
  MPI_Info_set(options, "range", "nspace");
  // Versions of MPI differ in which of these hears of the failure.
  const std::array listeners = {MPI_COMM_WORLD, MPI_COMM_SELF};
  std::array<MPI_Errhandler, 2> handlers{};
  for (size_t i = 0; i < listeners.size(); ++i) {
    MPI_Comm_get_errhandler(listeners[i], &handlers[i]);
    MPI_Comm_set_errhandler(listeners[i], MPI_ERRORS_RETURN);
  }
  const bool succeeded = use(options) == MPI_SUCCESS;
  for (size_t i = 0; i < listeners.size(); ++i) {
    MPI_Comm_set_errhandler(listeners[i], handlers[i]);
    MPI_Errhandler_free(&handlers[i]);
  }
  MPI_Info_free(&options);
  return succeeded;
}

std::optional<int> find_ended() {
  std::array<char, MPI_MAX_PORT_NAME> rank{};
  const bool found = with_name_service(
      [&](MPI_Info options) { return MPI_Lookup_name(ended_service, options, rank.data()); });
  return found ? std::optional(std::stoi(rank.data())) : std::nullopt;
}

/// A copy of the world, in which the program's own messages never meet these.
struct Channel {
  MPI_Comm world = MPI_COMM_NULL;
  MPI_Request copying = MPI_REQUEST_NULL;

  bool connect() {
    if (copying == MPI_REQUEST_NULL) MPI_Comm_idup(MPI_COMM_WORLD, &world, &copying);
    int done = 0;
    MPI_Test(&copying, &done, MPI_STATUS_IGNORE);
    return done != 0;
  }
};

Transport make_transport() {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const auto channel = std::make_shared<Channel>();
  const auto announce_end = [rank] {
    with_name_service([&](MPI_Info options) {
      return MPI_Publish_name(ended_service, options, std::to_string(rank).c_str());
    });
  };
  const auto sum = [channel](std::span<std::byte> data, DType dtype) {
    MPI_Datatype type = dtype == float32 ? MPI_FLOAT : dtype == float64 ? MPI_DOUBLE : MPI_INT64_T;
    MPI_Allreduce(MPI_IN_PLACE, data.data(), static_cast<int>(data.size() / itemsize(dtype)), type,
                  MPI_SUM, channel->world);
  };
  const auto broadcast = [channel](std::span<std::byte> data, int root) {
    MPI_Bcast(data.data(), static_cast<int>(data.size()), MPI_BYTE, root, channel->world);
  };
  return {.rank = rank,
          .size = size,
          .serves_this_thread = serves_this_thread,
          .connect = [channel] { return channel->connect(); },
          .announce_end = announce_end,
          .find_ended = find_ended,
          .sum = sum,
          .broadcast = broadcast};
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
  auto* communicator = new Communicator(make_transport());
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, leave, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, communicator);
  return communicator;
}

struct LastChance {
  LastChance() = default;
  LastChance(const LastChance&) = delete;
  LastChance& operator=(const LastChance&) = delete;
  ~LastChance() {  // NOLINT(bugprone-exception-escape): only memory could run out.
    if (holds(MPI_Initialized) || !is_launched_rank()) return;
    MPI_Init(nullptr, nullptr);
    MPI_Finalize();
  }
} const last_chance;

}  // namespace

const Communicator& mpi_world() {
  static const Communicator* const world = join();
  return *world;
}

}  // namespace gradfuse::detail

/// MPI lets a library stand in for its functions. This makes a rank leave that has started and
/// ended MPI itself, and has made no call in between.
int MPI_Finalize() {  // NOLINT(readability-identifier-naming)
  using namespace gradfuse::detail;
  if (holds(MPI_Initialized) && !holds(MPI_Finalized)) mpi_world();
  // The next may be a profiler's.
  const auto next = reinterpret_cast<int (*)()>(dlsym(RTLD_NEXT, "MPI_Finalize"));
  return next ? next() : PMPI_Finalize();
}
