#include <fmt/core.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/ops/indexing.h>
#include <gradfuse/ops/shape.h>
#include <gradfuse/training/io.h>

#include <algorithm>
#include <numeric>

namespace gradfuse::detail {
namespace {

Tensor random_order(int64_t rows, const std::optional<Generator>& generator) {
  const auto keys = rand(rows, {.dtype = float64, .generator = generator}).to_vector<double>();
  std::vector<int64_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t row) { return std::pair(keys[size_t(row)], row); });
  return tensor(order);
}

}  // namespace

Epoch::Epoch(WriteTrees data, int64_t batch_size, const io::BatchOptions& options)
    : batch_size_(batch_size) {
  if (batch_size < 1) {
    throw ShapeError(
        fmt::format("Batches: the batch size must be at least 1, but got {}", batch_size));
  }
  TreeWriter writer(data_);
  data(writer);
  if (data_.leaves.empty()) throw ShapeError("Batches: needs tensors, but got none");
  for (size_t i = 0; i < data_.leaves.size(); ++i) {
    const Tensor value = data_.leaves[i].value();
    data_.leaves[i] = value;
    if (i == 0 && value.dim() > 0) rows_ = value.size(0).specialize();
    if (value.dim() > 0 && value.size(0) == rows_) continue;
    throw ShapeError(fmt::format(
        "Batches: all tensors need a first axis of one size, but got {} first and {} at \"{}\"",
        to_string(data_.leaves[0].value().shape()), to_string(value.shape()),
        describe_written(data).leaf_paths[i]));
  }
  batches_ = rows_ / batch_size + (rows_ % batch_size != 0 && !options.drop_last ? 1 : 0);
  if (options.shuffle)
    order_ = random_order(rows_, options.generator).to(data_.leaves[0].value().device());
}

tree::Flat Epoch::batch(int64_t index) const {
  if (index < 0 || index >= batches_) {
    throw IndexError(
        fmt::format("Batches: the index must be in [0, {}), but got {}", batches_, index));
  }
  const int64_t start = index * batch_size_;
  const int64_t length = std::min(batch_size_, rows_ - start);
  tree::Flat batch = data_;
  for (tree::Leaf& leaf : batch.leaves) {
    leaf = order_.defined()
               ? index_select(leaf.value(), 0,
                              narrow(order_, 0, start, length).to(leaf.value().device()))
               : narrow(leaf.value(), 0, start, length);
  }
  return batch;
}

}  // namespace gradfuse::detail
