#include <dlpack/dlpack.h>

#include "support/support.h"

namespace {

/// A matrix of two by two that starts at the second element, and counts its deletions.
struct Lent {
  std::array<double, 5> memory = {0, 1, 2, 3, 4};
  std::array<int64_t, 2> shape = {2, 2};
  int deletions = 0;
  DLManagedTensor managed = {
      {memory.data(), {kDLCPU, 0}, 2, {kDLFloat, 64, 1}, shape.data(), nullptr, sizeof(double)},
      &deletions,
      [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
};

TEST(FromDlpack, BorrowsUntilTheLastViewIsGone) {
  Lent lent;
  std::array<int64_t, 2> strides = {1, 2};
  EXPECT_TRUE(close(gf::from_dlpack(&lent.managed), gf::tensor({{1., 2.}, {3., 4.}})));
  lent.managed.dl_tensor.strides = strides.data();
  Tensor row = gf::from_dlpack(&lent.managed)[1];
  lent.memory[2] = 7;
  EXPECT_TRUE(has_values(row, {7, 4}));
  EXPECT_EQ(lent.deletions, 1);
  row = {};
  EXPECT_EQ(lent.deletions, 2);
}

TEST(FromDlpack, ReleasesWhatItRefuses) {
  Lent lent;
  lent.shape[0] = -1;
  EXPECT_RAISES(gf::ShapeError, gf::from_dlpack(&lent.managed), "-1");
  lent.managed.dl_tensor.dtype.code = kDLOpaqueHandle;
  EXPECT_RAISES(gf::DTypeError, gf::from_dlpack(&lent.managed), "code 3 with 64 bits");
  lent.managed.dl_tensor.device.device_type = kDLVulkan;
  EXPECT_RAISES(gf::Error, gf::from_dlpack(&lent.managed), "memory of the CPU");
  EXPECT_EQ(lent.deletions, 3);
  EXPECT_RAISES(gf::Error, gf::from_dlpack<DLManagedTensor>(nullptr), "null");
}

TEST(FromDlpack, ChecksTheVersion) {
  // Debian's header is older than the versioned struct. This has the members that are read.
  struct Versioned {
    struct {
      uint32_t major;
    } version;
    void (*deleter)(Versioned*);
    DLTensor dl_tensor;
  };
  const Lent lent;
  Versioned versioned{{1}, nullptr, lent.managed.dl_tensor};
  EXPECT_TRUE(has_values(gf::from_dlpack(&versioned), {1, 2, 3, 4}));
  versioned.version.major = 2;
  EXPECT_RAISES(gf::Error, gf::from_dlpack(&versioned), "version 1 of DLPack, but got 2");
}

}  // namespace
