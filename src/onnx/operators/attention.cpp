#include <gradfuse/control_flow.h>

#include <cmath>

#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

/// From (batch, steps, heads * width) to (batch, heads, steps, width).
Tensor split_heads(const Tensor& x, const Dim& heads) {
  return transpose(unflatten(x, 2, {heads, x.size(2) / heads}), 1, 2);
}

Tensor join_heads(const Tensor& x) { return flatten(transpose(x, 1, 2), 2); }

/// Which keys each query sees, apart from the mask. It is undefined if that is all of them.
Tensor visible_keys(const Call& call, const Dim& queries, const Dim& keys, bool is_causal) {
  const Tensor key = arange(keys);
  Tensor query = unsqueeze(arange(queries), 1), visible;
  const auto require = [&](const Tensor& holds) {
    visible = visible.defined() ? visible & holds : holds;
  };
  if (call.has(4)) query = query + call[4].size(2);
  if (call.has(6)) {
    const Tensor lengths = along(call[6], 0, 4);
    query = query + lengths - queries;
    require(key < lengths);
  }
  if (is_causal) require(key <= query);
  if (const int64_t left = call.integer("left_window_size", -1); left >= 0)
    require(query - key <= left);
  if (const int64_t right = call.integer("right_window_size", -1); right >= 0)
    require(key - query <= right);
  return visible;
}

/// The node's mask, padded to all keys and joined with `visible`. Either may be missing.
Tensor joined_mask(const Call& call, const Tensor& visible, const Dim& keys) {
  if (!call.has(3)) return visible;
  Tensor mask = call[3];
  const bool is_boolean = mask.dtype() == bool_;
  if (!is_boolean) mask = mask.to(call.value(0).dtype());
  if (mask.size(-1) < keys)
    mask = pad(mask, {0, keys - mask.size(-1)}, {.value = is_boolean ? 0 : -HUGE_VAL});
  if (!visible.defined()) return mask;
  return is_boolean ? mask & visible : where(visible, mask, -HUGE_VAL);
}

/// Attention with all its scores in memory, for a node that caps or returns them.
std::pair<Tensor, Tensor> with_scores(const Call& call, const Tensor& query, const Tensor& key,
                                      const Tensor& value, const Tensor& mask,
                                      const Operand& scale) {
  const auto for_each_head = [&](const Tensor& x) {
    return at_least_single(repeat_interleave(x, query.size(1) / x.size(1), 1));
  };
  std::array<Tensor, 4> stages;
  stages[0] = matmul(at_least_single(query), transpose(for_each_head(key), 2, 3)) * scale;
  const double cap = call.real("softcap", 0);
  stages[2] = stages[1] = cap > 0 ? tanh(stages[0] / cap) * cap : stages[0];
  if (mask.defined())
    stages[2] = mask.dtype() == bool_ ? where(mask, stages[1], -HUGE_VAL) : stages[1] + mask;
  const Tensor sees_none = all(isneginf(stages[2]), -1, {true});
  stages[3] = where(sees_none, 0, softmax(where(sees_none, 0, stages[2]), -1));
  const Tensor& shown = stages[from_front(call.integer("qk_matmul_output_mode", 0), stages.size())];
  return {matmul(stages[3], for_each_head(value).to(stages[3].dtype())).to(query.dtype()),
          shown.to(query.dtype())};
}

Results run_attention(const Call& call) {
  const bool is_packed = of_rank(call[0], 3, 4).dim() == 3;
  const auto heads = [&](size_t input, std::string_view count) {
    return of_rank(is_packed ? split_heads(call[input], call.integer(count)) : call[input], 4, 4);
  };
  const Tensor query = heads(0, "q_num_heads");
  Tensor key = heads(1, "kv_num_heads"), value = heads(2, "kv_num_heads");
  if (call.has(4)) key = concat({call[4], key}, 2);
  if (call.has(5)) value = concat({call[5], value}, 2);
  const bool needs_scores = call.wants(3) || call.real("softcap", 0) > 0;
  // The operation's own causal mask starts at the first key.
  const bool is_causal = call.flag("is_causal"),
             starts_first = !needs_scores && !call.has(4) && !call.has(6);
  const Tensor mask =
      joined_mask(call, visible_keys(call, query.size(2), key.size(2), is_causal && !starts_first),
                  key.size(2));
  const auto* given_scale = call.step().find<double>("scale");
  const Operand scale = given_scale ? Operand(*given_scale) : Operand(pow(query.size(3), -0.5));
  Tensor y, scores;
  if (needs_scores) {
    std::tie(y, scores) = with_scores(call, query, key, value, mask, scale);
  } else {
    y = scaled_dot_product_attention(
        query, key, value.to(query.dtype()),
        {mask, 0, is_causal && starts_first, scale, query.size(1) != key.size(1)});
  }
  return {is_packed ? join_heads(y) : y, key, value, scores};
}

Results run_rotary_embedding(const Call& call) {
  const Tensor input = of_rank(call[0], 3, 4);
  const Tensor x = input.dim() == 3 ? split_heads(input, call.integer("num_heads")) : input;
  const int64_t given = call.integer("rotary_embedding_dim", 0);
  const Dim half = (given == 0 ? x.size(3) : given) / 2;
  const auto angles = [&](size_t cache) {
    return unsqueeze(call.has(3) ? call[cache][call[3]] : call[cache], 1);
  };
  const Tensor cosines = angles(1), sines = angles(2);
  const int64_t pair_axis = call.flag("interleaved") ? 4 : 3;
  const Tensor pairs =
      unflatten(narrow(x, 3, 0, 2 * half), 3, pair_axis == 4 ? Shape{half, 2} : Shape{2, half});
  const Tensor a = select(pairs, pair_axis, 0), b = select(pairs, pair_axis, 1);
  Tensor y = flatten(stack({cosines * a - sines * b, sines * a + cosines * b}, pair_axis), 3);
  if (2 * half != x.size(3)) y = concat({y, narrow(x, 3, 2 * half, x.size(3) - 2 * half)}, 3);
  return input.dim() == 3 ? join_heads(y) : y;
}

Results run_linear_attention(const Call& call) {
  const Dim key_heads = call.integer("kv_num_heads"), query_heads = call.integer("q_num_heads");
  const Dim heads = std::max<Dim>(call.integer("v_num_heads", 0), key_heads);
  // Each is (steps, batch, heads, width).
  const auto by_steps = [&](size_t input, const Dim& own) {
    const Tensor x =
        permute(split_heads(of_rank(call[input], 3, 3), own), {2, 0, 1, 3}).to(float32);
    return own > 1 && own < heads ? repeat_interleave(x, heads / own, 2) : x;
  };
  const std::string_view rule =
      call.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const bool decays = rule.starts_with("gated"), corrects = rule.ends_with("delta");
  const Tensor queries = by_steps(0, query_heads), keys = by_steps(1, key_heads),
               values = by_steps(2, heads);
  const std::vector inputs = {queries, keys, values, decays ? exp(by_steps(4, heads)) : keys,
                              corrects ? by_steps(5, call[5].size(-1)) : keys};
  const Tensor first = call.has(3)
                           ? call[3].to(float32)
                           : zeros({keys.size(1), heads, keys.size(3), values.size(3)}, {float32});
  const auto step = [&](Tensor state, const std::vector<Tensor>& now) {
    const Tensor key = unsqueeze(now[1], 3);
    if (decays) state = state * unsqueeze(now[3], 3);
    state = state + key * unsqueeze(corrects ? now[4] * (now[2] - sum(state * key, 2)) : now[2], 2);
    const Tensor query =
        now[0].size(1) == 1 ? unsqueeze(now[0], 1) : unflatten(now[0], 1, {heads, -1});
    std::vector<Tensor> outputs = {flatten(matmul(query, state), 1)};
    if (call.wants(2)) outputs.push_back(state);
    return std::pair(state, outputs);
  };
  const auto [last, all] = scan(step, first, inputs);
  const double given = call.real("scale", 0);
  const Operand scale = given != 0 ? Operand(given) : Operand(pow(keys.size(3), -0.5));
  const DType state_dtype = call.value(call.has(3) ? 3 : 0).dtype();
  return {(transpose(all[0], 0, 1) * scale).to(call.value(0).dtype()), last.to(state_dtype),
          call.wants(2) ? transpose(all[1], 0, 1).to(state_dtype) : Tensor()};
}

}  // namespace

Operators attention_operators() {
  using enum Operator::Kind;
  return {
      {"Attention", run_attention, Other, {.least = 3, .frozen = at(3)}},
      {"RotaryEmbedding", run_rotary_embedding, Other, {.least = 3, .frozen = at(1, 2)}},
      {"LinearAttention", run_linear_attention, Other, {3}},
  };
}

}  // namespace gradfuse::detail::importer
