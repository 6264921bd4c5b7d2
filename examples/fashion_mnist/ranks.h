#pragma once

#include <gradfuse/gradfuse.h>

#include <cstdlib>
#include <string>

/// Data parallelism: each process that `mpirun` starts takes its part of every batch.
struct Ranks {
  Ranks() {
#ifdef WITH_MPI
    // MPI takes a while to start, which a lone process can save.
    if (!std::getenv("PMIX_RANK") && !std::getenv("PMI_RANK")) return;
    own = gradfuse::dist::rank();
    count = gradfuse::dist::world_size();
#else
    if (std::getenv("PMIX_RANK") || std::getenv("PMI_RANK"))
      throw gradfuse::Error("this was built without MPI. Use make examples");
#endif
  }

  template <class Tree>
  Tree own_part(const Tree& batch) const {
    return gradfuse::tree::map(
        [&](const gradfuse::Tensor& x) {
          if (x.size(0) % count != 0)
            throw gradfuse::Error("the batch size must be a multiple of " + std::to_string(count) +
                                  " ranks");
          return gradfuse::narrow(x, 0, x.size(0) / count * own, x.size(0) / count);
        },
        batch);
  }

  template <class Tree>
  Tree mean(const Tree& tree) const {
#ifdef WITH_MPI
    if (count > 1) return gradfuse::dist::all_reduce(tree, {gradfuse::dist::ReduceOp::Mean});
#endif
    return tree;
  }

  int own = 0;
  int count = 1;
};
