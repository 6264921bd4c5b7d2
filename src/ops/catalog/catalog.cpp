#include "ops/catalog/catalog.h"

#include <unordered_map>

#include "ops/catalog/operation.h"
#include "ops/catalog/operations.h"
#include "ops/catalog/trace_reader.h"
#include "platform/mutex.h"
#include "runtime/draws.h"

namespace gradfuse::detail {
namespace {

using Catalog = std::unordered_map<std::string_view, CatalogRow>;

template <class T>
T read_argument(TraceReader& reader) {
  if constexpr (std::same_as<T, Location>)
    return {};
  else
    return reader.read<T>();
}

template <class Result, class... Args>
std::vector<Tensor> apply_to(Result (*function)(Args...), TraceReader& reader) {
  // Braces read the arguments in order.
  const std::tuple<std::decay_t<Args>...> arguments{read_argument<std::decay_t<Args>>(reader)...};
  reader.finish();
  if constexpr (std::same_as<Result, Tensor>)
    return {std::apply(function, arguments)};
  else
    return results_in(std::apply(function, arguments));
}

/// Whether a trace has such an argument among its inputs.
template <class T>
constexpr bool is_input =
    std::same_as<T, Operand> || std::same_as<T, Tensor> ||
    std::same_as<T, std::optional<Operand>> || std::same_as<T, std::vector<Tensor>> ||
    std::same_as<T, std::vector<Index>>;

template <catalog::Form Offered, size_t Positional, class Result, class... Args>
CatalogRow for_traces(const catalog::Row<Offered, Positional, Result, Args...>& row) {
  CatalogRow made{
      [function = row.function](TraceReader& reader) { return apply_to(function, reader); },
      {},
      row.doc};
  constexpr std::array inputs = {is_input<std::decay_t<Args>>...};
  for (size_t position = 0; const catalog::Parameter& parameter : all_parameters(row)) {
    if (!inputs[position++]) made.parameters.push_back(parameter);
  }
  return made;
}

}  // namespace

const CatalogRow& catalog_row(std::string_view name) {
  static constinit Lazy<Catalog> made;
  const Catalog& rows = made.get([] {
    Catalog all;
    catalog::list_operations([&](const auto& row) { all.emplace(row.name, for_traces(row)); });
    return all;
  });
  const auto found = rows.find(name);
  if (found == rows.end()) fail("needs the name of a public operation, but got \"{}\"", name);
  return found->second;
}

std::vector<Tensor> apply_by_name(std::string_view name, std::span<const Tensor> inputs,
                                  const OpAttributes& attributes) {
  const CatalogRow& row = catalog_row(name);
  const RepeatedDraws draws(attributes);
  TraceReader reader(row, inputs, attributes);
  const DefaultDTypeScope scope(reader.read_default_dtype());
  return row.apply(reader);
}

}  // namespace gradfuse::detail
