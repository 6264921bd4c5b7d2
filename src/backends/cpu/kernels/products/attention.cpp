#include <cmath>
#include <limits>

#include "backends/cpu/kernels/products/packing.h"
#include "codegen/loop/conversions.h"
#include "codegen/lower/attending.h"
#include "codegen/math/math.h"

// Generates attention and its gradient, for one block of queries at a time. The scores are held
// transposed, with a query in each lane. So keys and values are left operands, which need no
// packing, and the softmax needs no sums across lanes. A block of keys that the mask hides from all
// the queries is skipped.

namespace gradfuse::detail::cpu {
namespace {

using namespace loop;

/// A multiple of every tile's rows and lanes. The weights of a block stay in the first cache.
constexpr int64_t keys_of_block = 96;
constexpr int64_t most_query_bytes = 256;
constexpr int64_t conflicting_bytes = 1024;
constexpr double hidden_score = -std::numeric_limits<double>::infinity();

/// Rows in scratch memory.
struct Slab {
  Value data;
  Dim stride;
};

/// A run of queries or of keys.
struct Stretch {
  Value first, count;
};

class AttentionKernel {
  using enum Attending::Operand;

 public:
  explicit AttentionKernel(const KernelSource& source)
      : source_(source),
        op_(source.program.ops[source.kernel.ops[0]]),
        how_(*op_.attending),
        row_axis_(view(Queries).sizes.size() - 2),
        scalar_(register_scalar(op_.dtype)),
        width_(std::clamp<int64_t>(hint(rows(Queries)), 1, most_query_bytes / bytes_of(scalar_))),
        tile_(choose_tile({keys_of_block, width_}, scalar_, source.target)),
        lanes_(tile_.vectors % 2 == 0 ? 2 * tile_.lanes : tile_.lanes),
        builder_(source) {
    width_ = hint(round_up(width_, tile_.columns()));
  }

  KernelCode emit() {
    reserve_scratch();
    const Op& scale = source_.program.ops[op_.reads[Scale].source];
    scale_ = convert(scale.is_free() ? builder_.free_value(scale)
                                     : read_widened(element(Scale, {}), scale.dtype, {scalar_}, {},
                                                    source_.target),
                     scalar_);
    Shape counts(view(Queries).sizes.begin(), view(Queries).sizes.end() - 2);
    counts.push_back(how_.parts);
    counts.push_back(how_.is_gradient ? 1 : divide_up(rows(Queries), width_));
    builder_.for_each_task(counts, [&](const Values& task) {
      batch_.assign(task.begin(), task.end() - 2);
      part_ = task[row_axis_];
      if (how_.is_gradient) return emit_gradient();
      emit_forward(run_from(task.back() * width_, rows(Queries), width_));
    });
    const Dim cost =
        (columns(Keys) + columns(ValueRows) + info(Prim::Exp).cost) * (how_.is_gradient ? 3 : 1);
    return builder_.finish_kernel(divide_up(score_count(), tile_.lanes / 2) * cost);
  }

 private:
  const View& view(size_t operand) const { return op_.reads[operand].view; }
  DType dtype(size_t operand) const { return source_.program.ops[op_.reads[operand].source].dtype; }
  const Dim& rows(size_t operand) const { return view(operand).sizes[row_axis_]; }
  const Dim& columns(size_t operand) const { return view(operand).sizes.back(); }
  Dim score_count() const {
    const Shape& sizes = view(Queries).sizes;
    return product(Shape(sizes.begin(), sizes.end() - 1)) * rows(Keys);
  }
  bool has(size_t operand) const { return !view(operand).sizes.empty(); }
  Value zero() { return builder_.integer(0); }
  Value all(double number) { return broadcast(builder_.real(number, scalar_), lanes_); }
  int64_t key_parts() const { return how_.is_gradient ? 1 : how_.parts; }

  Slab reserve(const Dim& count, const Dim& stride) {
    return {
        builder_.reserve_scratch((count + tile_.rows + tile_.lanes) * stride * bytes_of(scalar_)),
        stride};
  }

  void reserve_scratch() {
    const Dim blocks = divide_up(rows(Keys), keys_of_block * key_parts());
    const Dim widest = round_up(columns(Keys) + columns(ValueRows), tile_.lanes);
    is_seen_ = builder_.reserve_scratch(blocks * sizeof(int64_t));
    scores_ = reserve(blocks * keys_of_block, width_);
    queries_ = reserve(columns(Keys), width_);
    sums_ = reserve(widest, width_);
    statistics_ = reserve(3, width_);
    keys_ = reserve(keys_of_block, round_up(columns(Keys), tile_.lanes));
    values_ = reserve(keys_of_block, round_up(columns(ValueRows), tile_.lanes));
    if (has(Mask) || has(Factors)) given_ = reserve(keys_of_block, width_);
    if (!how_.is_gradient) return;
    seeds_ = reserve(columns(ValueRows), width_);
    slopes_ = reserve(keys_of_block, width_);
    query_rows_ = reserve(width_, round_up(columns(Keys), tile_.columns()));
    seed_rows_ = reserve(width_, round_up(columns(ValueRows), tile_.columns()));
    of_keys_ = reserve(rows(Keys), query_rows_.stride);
    of_values_ = reserve(rows(Keys), seed_rows_.stride);
  }

  Stretch run_from(Value first, const Dim& extent, int64_t longest) {
    return {first, min(builder_.size(extent) - first, longest)};
  }
  Value at(const Slab& block, Value row, Value column) {
    return offset(offset(block.data, row * builder_.size(block.stride), scalar_), column, scalar_);
  }
  Value load(const Slab& block, Value row, Value column) {
    return builder_.load(at(block, row, column), {scalar_, lanes_});
  }
  Value element(size_t operand, const Values& index) {
    return builder_.address(builder_.memory(op_.reads[operand].source), dtype(operand),
                            view(operand), index);
  }
  /// In this task's matrix of an operand, or of this part's memory.
  Value element(size_t operand, Value row, Value column) {
    Values index = batch_;
    if (view(operand).sizes.size() > row_axis_ + 2)
      index.insert(index.begin(), is(view(operand).sizes[0], 1) ? zero() : part_);
    index.insert(index.end(), {row, column});
    return element(operand, index);
  }
  void count_to(Value end, int64_t step, FunctionRef<void(Value)> body) {
    builder_.repeat(zero(), end, builder_.integer(step), body);
  }
  void only_if(Value condition, FunctionRef<void()> body) {
    builder_.when(condition, {}, [&] {
      body();
      return Values();
    });
  }
  void fill(const Slab& block, const Dim& count, double number) {
    count_to(builder_.size(count * block.stride), tile_.lanes, [&](Value i) {
      builder_.store(offset(block.data, i, scalar_),
                     broadcast(builder_.real(number, scalar_), tile_.lanes));
    });
  }

  /// The rows as the left operand of a product. They are copied to `spare` if they are narrow, or
  /// if they share a few sets of the cache.
  Slab left_rows(size_t operand, const Stretch& run, const Slab& spare) {
    const Dim& stride = view(operand).strides[row_axis_];
    if (dtype(operand) == op_.dtype && hint(stride) * bytes_of(scalar_) % conflicting_bytes != 0)
      return {element(operand, run.first, zero()), stride};
    copy_rows(operand, run, spare);
    return spare;
  }

  void copy_rows(size_t operand, const Stretch& run, const Slab& to) {
    const Value length = builder_.size(columns(operand));
    count_to(run.count, 1, [&](Value row) {
      count_to(length, tile_.lanes, [&](Value column) {
        builder_.store(
            at(to, row, column),
            read_widened(element(operand, run.first + row, column), dtype(operand),
                         {scalar_, tile_.lanes},
                         builder_.active_lanes(column, length, columns(operand), tile_.lanes),
                         source_.target));
      });
    });
  }

  /// Copies some columns of the queries' rows, with a query in each lane.
  void copy_turned(size_t operand, const Stretch& queries, const Stretch& some, const Slab& to) {
    const View turned{{}, {view(operand).strides.back(), view(operand).strides[row_axis_]}};
    pack_right(
        builder_, {scalar_, tile_.lanes, 1, static_cast<int>(width_) / tile_.lanes}, dtype(operand),
        turned,
        {element(operand, queries.first, some.first), to.data, some.count, queries.count, {}},
        source_.target);
  }
  void copy_turned(size_t operand, const Stretch& queries, const Slab& to) {
    copy_turned(operand, queries, {zero(), builder_.size(columns(operand))}, to);
  }

  /// The reverse, for all columns, each times its query's `factor`.
  void store_turned(size_t operand, const Stretch& queries, FunctionRef<Value(Value)> factor) {
    const Value length = builder_.size(columns(operand));
    count_to(queries.count, tile_.lanes, [&](Value query) {
      const Value own = factor(query);
      count_to(length, tile_.lanes, [&](Value column) {
        Values square;
        for (int i = 0; i < tile_.lanes; ++i)
          square.push_back(builder_.load(at(sums_, column + i, query), {scalar_, tile_.lanes}) *
                           own);
        transpose(square);
        // A spare lane writes where the last query does, so it has to go first.
        for (int i = tile_.lanes; i-- > 0;) {
          builder_.store(
              element(operand, queries.first + min(query + i, queries.count - 1), column),
              square[static_cast<size_t>(i)],
              builder_.active_lanes(column, length, columns(operand), tile_.lanes));
        }
      });
    });
  }

  enum class Left : uint8_t { AsItIs, Transposed };

  /// A block of keys or values that a product prefetches as it goes.
  struct Coming {
    Value address;
    size_t operand;
  };
  Coming coming(size_t operand, Value first) { return {element(operand, first, zero()), operand}; }

  void prefetch_rows(const Coming& block, Value first, Value count) {
    const Scalar scalar = memory_scalar(dtype(block.operand));
    const int64_t line = cache_line_bytes / bytes_of(scalar);
    builder_.repeat(first, first + count, builder_.integer(1), [&](Value row) {
      const Value start = offset(
          block.address, row * builder_.size(view(block.operand).strides[row_axis_]), scalar);
      for (int64_t column = 0; column < std::min(hint(columns(block.operand)), 8 * line);
           column += line)
        builder_.emit(Opcode::Prefetch, {}, {offset(start, column, scalar)});
    });
  }

  /// `c = a b`, or `c += a b` if `adds`. `size` has the rows, the columns and the depth.
  void multiply(const Slab& c, const Slab& a, Left left, const Slab& b,
                const std::array<Value, 3>& size, bool adds,
                const std::optional<Coming>& next = {}) {
    Dim row_stride = a.stride, depth_stride = 1;
    if (left == Left::Transposed) std::swap(row_stride, depth_stride);
    Tile tile = tile_;
    if (hint(score_count() * columns(Keys)) >= least_unrolled_products &&
        !depth_stride.is_symbolic() && !b.stride.is_symbolic() &&
        std::abs(hint(depth_stride)) < 1 << 20) {
      tile.fixed_a_depths = static_cast<int>(hint(depth_stride));
      tile.fixed_b_depth_stride = static_cast<int>(hint(b.stride));
    }
    // With one panel of queries, the time goes into reading. The routine then prefetches evenly.
    if (next && width_ == tile_.columns() &&
        same(view(next->operand).strides[row_axis_], columns(next->operand)))
      tile.ahead_bytes = tile_.rows * static_cast<int>(itemsize(dtype(next->operand)));
    const Value routine = builder_.routine(multiply_routine(tile, source_.target));
    const Value share = builder_.integer(keys_of_block * tile_.rows) / max(size[0], 1) + 1;
    count_to(size[0], tile_.rows, [&](Value row) {
      MultiplyArguments in{offset(a.data, row * builder_.size(row_stride), scalar_),
                           b.data,
                           at(c, row, zero()),
                           builder_.size(row_stride),
                           builder_.size(depth_stride),
                           min(size[0] - row, tile_.rows),
                           size[1],
                           size[2],
                           builder_.integer(tile_.columns()),
                           builder_.size(b.stride),
                           builder_.size(c.stride),
                           builder_.integer(adds ? 1 : 0)};
      if (next && tile.ahead_bytes > 0)
        in.ahead = convert(next->address, Scalar::I64) - convert(b.data, Scalar::I64) +
                   row / tile_.rows * size[2] * tile.ahead_bytes;
      else if (next)
        prefetch_rows(*next, row / tile_.rows * share, share);
      call_routine(routine, in);
    });
  }

  Value first_key() { return key_parts() > 1 ? part_ * keys_of_block : zero(); }
  /// A tile adds to all its rows, so only the very last one may be short.
  Value end_of_keys(const Stretch& queries) {
    const Value all = builder_.size(rows(Keys));
    return how_.is_causal ? min(all, (queries.first + queries.count + (tile_.rows - 1)) /
                                         tile_.rows * tile_.rows)
                          : all;
  }

  /// Runs `body` with each of this part's blocks of keys, its scores, and its entry of `is_seen_`.
  void for_each_block(const Stretch& queries,
                      FunctionRef<void(const Stretch&, const Slab&, Value)> body) {
    const Value end = end_of_keys(queries);
    const int64_t step = keys_of_block * key_parts();
    builder_.repeat(first_key(), end, builder_.integer(step), [&](Value first) {
      body({first, min(end - first, keys_of_block)},
           {at(scores_, first / step * keys_of_block, zero()), width_},
           offset(is_seen_, first / step, Scalar::I64));
    });
  }
  void for_each_seen_block(const Stretch& queries,
                           FunctionRef<void(const Stretch&, const Slab&)> body) {
    for_each_block(queries, [&](const Stretch& keys, const Slab& scores, Value is_seen) {
      only_if(builder_.load(is_seen, {Scalar::I64}) > 0, [&] { body(keys, scores); });
    });
  }

  /// Replaces row `statistic` of `statistics_` by its fold over `count` rows, for each query.
  void fold_rows(int statistic, const Stretch& queries, Value count,
                 FunctionRef<Value(Value, Value, Value)> step) {
    const Value own = builder_.integer(statistic);
    count_to(queries.count, lanes_, [&](Value query) {
      const Values result = builder_.fold(
          zero(), count, builder_.integer(1), {load(statistics_, own, query)},
          [&](Value row, const Values& so_far) { return Values{step(so_far[0], row, query)}; });
      builder_.store(at(statistics_, own, query), result[0]);
    });
  }

  bool is_mask_shared() const { return is(view(Mask).strides[row_axis_], 0) || is(rows(Mask), 1); }
  Value shows(Value mask) {
    return compare(Opcode::NotEqual, mask, like(mask, dtype(Mask) == bool_ ? 0 : hidden_score));
  }

  /// Copies a block of the mask to `given_`, and returns whether it may show any key.
  Value copy_mask(const Stretch& queries, const Stretch& keys) {
    if (is_mask_shared()) {
      pack_right(
          builder_, {scalar_, tile_.lanes, 1, static_cast<int>(keys_of_block) / tile_.lanes},
          dtype(Mask), {{}, {0, view(Mask).strides.back()}},
          {element(Mask, zero(), keys.first), given_.data, builder_.integer(1), keys.count, {}},
          source_.target);
    } else {
      copy_turned(Mask, queries, keys, given_);
    }
    const Value none = builder_.integer(0, Scalar::Bool);
    const Value count = keys.count * (is_mask_shared() ? 1 : width_);
    Value any = builder_.fold(
        zero(), count, builder_.integer(tile_.lanes), {broadcast(none, tile_.lanes)},
        [&](Value i, const Values& so_far) {
          return Values{so_far[0] | shows(builder_.load(offset(given_.data, i, scalar_),
                                                        {scalar_, tile_.lanes}))};
        })[0];
    for (int half = tile_.lanes / 2; half > 0; half /= 2)
      any = shuffle({any}, half, [](int lane) { return lane; }) |
            shuffle({any}, half, [&](int lane) { return lane + half; });
    return any;
  }

  Value masked(Value score, const Stretch& queries, const Stretch& keys, Value key, Value query) {
    if (has(Mask)) {
      const Value mask = is_mask_shared()
                             ? builder_.load(offset(given_.data, key, scalar_), {scalar_})
                             : load(given_, key, query);
      score = dtype(Mask) == bool_ ? select(shows(mask), score, hidden_score) : score + mask;
    }
    if (!how_.is_causal) return score;
    const Value first_seeing = min(max(keys.first + key - (queries.first + query), 0), lanes_);
    return select(builder_.lane_index({Scalar::I32, lanes_}) >= convert(first_seeing, Scalar::I32),
                  score, hidden_score);
  }

  void hide_scores(const Stretch& queries, const Stretch& keys, const Slab& scores) {
    if (!has(Mask) && !how_.is_causal) return;
    // Every query sees the keys up to the first of them.
    const Value first = has(Mask) ? zero() : max(queries.first - keys.first, 0);
    count_to(queries.count, lanes_, [&](Value query) {
      builder_.repeat(first, keys.count, builder_.integer(1), [&](Value key) {
        builder_.store(at(scores, key, query),
                       masked(load(scores, key, query), queries, keys, key, query));
      });
    });
  }

  Value next_block(const Stretch& keys) const { return keys.first + keys_of_block * key_parts(); }

  // The rows of `statistics_`.
  static constexpr int largest = 0, total = 1, mean_slope = 2;

  void find_scores(const Stretch& queries) {
    copy_turned(Queries, queries, queries_);
    count_to(builder_.size(columns(Keys) * width_), lanes_, [&](Value i) {
      builder_.store(at(queries_, zero(), i), load(queries_, zero(), i) * scale_);
    });
    fill(statistics_, 3, 0);
    fill(statistics_, 1,
         scalar_ == Scalar::F32 ? std::numeric_limits<float>::lowest()
                                : std::numeric_limits<double>::lowest());
    for_each_block(queries, [&](const Stretch& keys, const Slab& scores, Value is_seen) {
      const Value seen = has(Mask) ? copy_mask(queries, keys) : builder_.integer(1, Scalar::Bool);
      builder_.store(is_seen, convert_unsigned(seen, Scalar::I64));
      only_if(seen, [&] {
        // After the last keys come the first values.
        Coming next = coming(Keys, next_block(keys));
        next.address = select(next_block(keys) < end_of_keys(queries), next.address,
                              coming(ValueRows, first_key()).address);
        multiply(scores, left_rows(Keys, keys, keys_), Left::AsItIs, queries_,
                 {keys.count, queries.count, builder_.size(columns(Keys))}, false, next);
        hide_scores(queries, keys, scores);
        fold_rows(largest, queries, keys.count, [&](Value most, Value key, Value query) {
          return max(most, load(scores, key, query));
        });
      });
    });
  }

  /// Turns a block of scores into weights, which are not divided by their total yet.
  void weigh(const Stretch& queries, const Stretch& keys, const Slab& scores, bool drops) {
    if (drops) copy_turned(Factors, queries, keys, given_);
    count_to(queries.count, lanes_, [&](Value query) {
      const Value most = load(statistics_, builder_.integer(largest), query);
      const Value sum = builder_.fold(
          zero(), keys.count, builder_.integer(1), {all(0)}, [&](Value key, const Values& so_far) {
            const Value weight = math::normal_exp_of_negative(load(scores, key, query) - most);
            builder_.store(at(scores, key, query),
                           drops ? weight * load(given_, key, query) : weight);
            return Values{so_far[0] + weight};
          })[0];
      builder_.store(at(statistics_, builder_.integer(total), query),
                     load(statistics_, builder_.integer(total), query) + sum);
    });
  }

  /// The total is below 1 only if every key is hidden.
  Value inverse_total(Value query, int lanes) {
    const Value sum =
        builder_.load(at(statistics_, builder_.integer(total), query), {scalar_, lanes});
    return like(sum, 1) / max(sum, 1);
  }

  void emit_forward(const Stretch& queries) {
    find_scores(queries);
    fill(sums_, columns(ValueRows) + tile_.lanes, 0);
    for_each_seen_block(queries, [&](const Stretch& keys, const Slab& scores) {
      weigh(queries, keys, scores, has(Factors));
      multiply(sums_, left_rows(ValueRows, keys, values_), Left::Transposed, scores,
               {builder_.size(columns(ValueRows)), queries.count, keys.count}, true,
               coming(ValueRows, next_block(keys)));
    });
    store_turned(Result, queries, [&](Value query) { return inverse_total(query, tile_.lanes); });
    if (how_.parts == 1) return;
    count_to(queries.count, 1, [&](Value query) {
      for (const auto& [operand, statistic] : {std::pair(Largest, largest), {Total, total}}) {
        builder_.store(
            element(operand, queries.first + query, zero()),
            builder_.load(at(statistics_, builder_.integer(statistic), query), {scalar_}));
      }
    });
  }

  /// Leaves the gradients of a block's scores in `slopes_`, and its final weights in `weights`.
  void find_slopes(const Stretch& queries, const Stretch& keys, const Slab& weights) {
    multiply(slopes_, left_rows(ValueRows, keys, values_), Left::AsItIs, seeds_,
             {keys.count, queries.count, builder_.size(columns(ValueRows))}, false,
             coming(ValueRows, next_block(keys)));
    if (has(Factors)) copy_turned(Factors, queries, keys, given_);
    count_to(queries.count, lanes_, [&](Value query) {
      const Value inverse = inverse_total(query, lanes_),
                  mean = load(statistics_, builder_.integer(mean_slope), query);
      count_to(keys.count, 1, [&](Value key) {
        const Value weight = load(weights, key, query) * inverse;
        const Value factor = has(Factors) ? load(given_, key, query) : Value();
        const auto dropped = [&](Value x) { return factor ? x * factor : x; };
        builder_.store(at(slopes_, key, query),
                       weight * (dropped(load(slopes_, key, query)) - mean) * scale_);
        builder_.store(at(weights, key, query), dropped(weight));
      });
    });
  }

  void add_gradients(const Stretch& queries) {
    const Value width = builder_.size(columns(Keys)),
                value_width = builder_.size(columns(ValueRows));
    find_scores(queries);
    for_each_seen_block(queries, [&](const Stretch& keys, const Slab& scores) {
      weigh(queries, keys, scores, false);
    });
    copy_turned(Seed, queries, seeds_);
    copy_turned(Result, queries, sums_);
    fold_rows(mean_slope, queries, value_width, [&](Value sum, Value row, Value query) {
      return multiply_add(load(seeds_, row, query), load(sums_, row, query), sum);
    });
    copy_rows(Queries, queries, query_rows_);
    copy_rows(Seed, queries, seed_rows_);
    fill(sums_, columns(Keys) + tile_.lanes, 0);
    for_each_seen_block(queries, [&](const Stretch& keys, const Slab& weights) {
      find_slopes(queries, keys, weights);
      const auto own_rows = [&](const Slab& all) {
        return Slab{at(all, keys.first, zero()), all.stride};
      };
      multiply(own_rows(of_values_), weights, Left::AsItIs, seed_rows_,
               {keys.count, value_width, queries.count}, true);
      multiply(own_rows(of_keys_), slopes_, Left::AsItIs, query_rows_,
               {keys.count, width, queries.count}, true);
      multiply(sums_, left_rows(Keys, keys, keys_), Left::Transposed, slopes_,
               {width, queries.count, keys.count}, true);
    });
    store_turned(OfQueries, queries, [&](Value) { return builder_.real(1, scalar_); });
  }

  void emit_gradient() {
    for (const Slab* block : {&query_rows_, &seed_rows_}) fill(*block, width_, 0);
    for (const Slab* block : {&of_keys_, &of_values_}) fill(*block, rows(Keys) + tile_.rows, 0);
    builder_.repeat(part_ * width_, builder_.size(rows(Queries)),
                    builder_.integer(how_.parts * width_),
                    [&](Value first) { add_gradients(run_from(first, rows(Queries), width_)); });
    count_to(builder_.size(rows(Keys)), 1, [&](Value key) {
      for (const auto& each : {std::pair(OfKeys, &of_keys_), {OfValues, &of_values_}}) {
        const Dim& length = columns(each.first);
        count_to(builder_.size(length), tile_.lanes, [&](Value column) {
          builder_.store(element(each.first, key, column),
                         builder_.load(at(*each.second, key, column), {scalar_, tile_.lanes}),
                         builder_.active_lanes(column, builder_.size(length), length, tile_.lanes));
        });
      }
    });
  }

  const KernelSource& source_;
  const Op& op_;
  const Attending& how_;
  size_t row_axis_;
  Scalar scalar_;
  /// The queries of a block.
  int64_t width_;
  Tile tile_;
  /// Of the work on each score.
  int lanes_;
  KernelBuilder builder_;
  Value scale_, part_;
  Values batch_;

  /// For each block of keys, whether any query sees it.
  Value is_seen_;
  /// These have a query in each column. `given_` is a block of the mask or of dropout's factors.
  Slab scores_, queries_, sums_, statistics_, given_, seeds_, slopes_;
  /// These have a key or a query in each row.
  Slab keys_, values_, query_rows_, seed_rows_, of_keys_, of_values_;
};

}  // namespace

KernelCode emit_attention(const KernelSource& source) { return AttentionKernel(source).emit(); }

}  // namespace gradfuse::detail::cpu
