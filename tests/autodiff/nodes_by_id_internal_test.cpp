#include <map>
#include <random>

#include "autodiff/tape/nodes_by_id.h"
#include "support/support.h"

namespace gradfuse::detail {
namespace {

TEST(NodesById, AgreesWithAMapInAnyOrderOfIds) {
  constexpr uint64_t ids = 40;
  for (uint32_t seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    NodesById nodes;
    std::map<uint64_t, NodeId> expected;
    for (NodeId node = 0; node < 200; ++node) {
      const uint64_t chosen = random() % ids;
      nodes.set(chosen, node);
      expected[chosen] = node;
      if (node % 16 == 15) {
        std::vector<bool> kept(node + 1);
        std::generate(kept.begin(), kept.end(), [&] { return random() % 2 == 0; });
        nodes.keep_only(kept);
        std::erase_if(expected, [&](const auto& entry) { return !kept[entry.second]; });
      }
      for (uint64_t id = 0; id < ids; ++id) {
        ASSERT_EQ(nodes.find(id),
                  expected.contains(id) ? std::optional(expected[id]) : std::nullopt);
      }
    }
  }
}

TEST(NodesById, FindsEachOfManyRisingIdsAndNoneBetweenThem) {
  NodesById nodes;
  for (NodeId count = 0; count < 40; ++count) {
    nodes.set(uint64_t{2} * count + 1, count);
    for (NodeId id = 0; id <= 2 * count + 2; ++id)
      ASSERT_EQ(nodes.find(id), id % 2 == 1 ? std::optional(id / 2) : std::nullopt);
  }
}

}  // namespace
}  // namespace gradfuse::detail
