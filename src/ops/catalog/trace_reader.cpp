#include "ops/catalog/trace_reader.h"

#include <algorithm>

#include "core/number.h"
#include "core/tensor_state.h"

namespace gradfuse::detail {

void TraceReader::finish() const {
  if (input_ < inputs_.size()) fail("takes at most {} inputs, but got {}", input_, inputs_.size());
  for (const auto& [name, value] : attributes_) {
    if (std::ranges::count(asked_, name) > 0) continue;
    fail("has no attribute \"{}\". It takes: {}", name,
         asked_.size() > 3 ? comma_list(std::span(asked_).subspan(3)) : "none");
  }
}

Operand TraceReader::next_operand() {
  if (input_ >= inputs_.size() || !inputs_[input_].defined())
    fail("needs input {}, but got none", input_);
  const Tensor& x = inputs_[input_++];
  if (!state_of(x).source.number || is_complex_number(x)) return {x, Location()};
  return std::visit([](auto number) { return Operand(number, Location()); },
                    load_element(elements_of(x).data, x.dtype()));
}

void TraceReader::take(Tensor& tensor) {
  if (input_ < inputs_.size()) tensor = inputs_[input_];
  ++input_;
}

void TraceReader::take(std::optional<Operand>& operand) {
  if (input_ < inputs_.size() && inputs_[input_].defined())
    operand = next_operand();
  else
    ++input_;
}

void TraceReader::take(std::vector<Tensor>& tensors) {
  while (input_ < inputs_.size()) tensors.push_back(next_operand().tensor());
}

void TraceReader::take(std::vector<Index>& indices) {
  std::string pattern;
  Shape numbers;
  read_into("pattern", pattern);
  read_into("numbers", numbers);
  if (std::ranges::count(pattern, '#') != std::ssize(numbers))
    fail("needs a number for each # in \"{}\", but got {}", pattern, numbers);
  const Dim* next = numbers.begin();
  const auto number_if = [&](bool given) { return given ? std::optional(*next++) : none; };
  for (std::string_view rest = pattern; !rest.empty();) {
    const std::string_view entry = take_name(rest);
    if (entry == "#") {
      indices.emplace_back(*next++);
    } else if (entry == "tensor") {
      indices.emplace_back(next_operand().tensor());
    } else if (entry == "None") {
      indices.emplace_back(none);
    } else if (entry == "...") {
      indices.emplace_back(ellipsis);
    } else if (entry == "::#" || entry == "#::#" || entry == ":#:#" || entry == "#:#:#") {
      const std::optional<Dim> start = number_if(entry.starts_with('#'));
      const std::optional<Dim> stop = number_if(entry.ends_with("#:#"));
      indices.emplace_back(Slice(start, stop, next++->specialize()));
    } else {
      fail("\"{}\" is no part of a pattern of subscripts", entry);
    }
  }
}

const OpAttribute* TraceReader::find(std::string_view name) {
  asked_.push_back(name);
  const auto found = attributes_.find(std::string(name));
  return found == attributes_.end() ? nullptr : &found->second;
}

const OpAttribute* TraceReader::next_attribute(bool optional) {
  const catalog::Parameter& parameter = row_.parameters.at(parameter_++);
  if (const OpAttribute* given = find(parameter.name)) return given;
  if (parameter.fallback) return &*parameter.fallback;
  if (!optional) fail("needs the attribute \"{}\", but got none", parameter.name);
  return nullptr;
}

template <class T>
const T& TraceReader::as(const OpAttribute& given, std::string_view kind) const {
  if (!std::holds_alternative<T>(given))
    fail<DTypeError>("the attribute \"{}\" must be {}", asked_.back(), kind);
  return std::get<T>(given);
}

void TraceReader::convert(const OpAttribute& given, bool& value) const {
  value = as<bool>(given, "a bool");
}

void TraceReader::convert(const OpAttribute& given, int64_t& value) const {
  value = as<int64_t>(given, "an integer");
}

void TraceReader::convert(const OpAttribute& given, double& value) const {
  const auto* whole = std::get_if<int64_t>(&given);
  value = whole ? static_cast<double>(*whole) : as<double>(given, "a number");
}

void TraceReader::convert(const OpAttribute& given, StoredOperand& value) {
  if (const auto* text = std::get_if<std::string>(&given); text && *text == tensor_attribute) {
    value = next_operand();
    return;
  }
  double number = 0;
  convert(given, number);
  value = number;
}

void TraceReader::convert(const OpAttribute& given, std::string& value) const {
  value = as<std::string>(given, "a string");
}

void TraceReader::convert(const OpAttribute& given, Device& value) const {
  value = Device(as<std::string>(given, "the name of a device"));
}

void TraceReader::convert(const OpAttribute& given, NormOrder& value) const {
  if (std::holds_alternative<std::string>(given))
    convert(given, value.emplace<MatrixNorm>());
  else
    convert(given, value.emplace<double>());
}

void TraceReader::convert(const OpAttribute& given, Dim& value) const {
  const auto* sizes = std::get_if<Shape>(&given);
  value = sizes && sizes->size() == 1 ? sizes->back() : as<int64_t>(given, "an integer");
}

void TraceReader::convert(const OpAttribute& given, Shape& value) const {
  const auto* one = std::get_if<int64_t>(&given);
  value = one ? Shape(*one) : as<Shape>(given, "an integer or a list of them");
}

void TraceReader::convert(const OpAttribute& given, Axes& value) const {
  Shape axes;
  convert(given, axes);
  value.clear();
  for (const Dim& axis : axes) value.push_back(axis.specialize());
}

void TraceReader::convert(const OpAttribute& given, std::vector<double>& value) const {
  if (const auto* reals = std::get_if<std::vector<double>>(&given)) {
    value = *reals;
  } else if (const auto* whole = std::get_if<Shape>(&given)) {
    for (const Dim& number : *whole) value.push_back(static_cast<double>(number));
  } else {
    convert(given, value.emplace_back());
  }
}

size_t TraceReader::position_among(const OpAttribute& given,
                                   std::span<const std::string_view> names) const {
  const auto& name = as<std::string>(given, "a name");
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    fail("the attribute \"{}\" must be one of {}, but got \"{}\"", asked_.back(), comma_list(names),
         name);
  return static_cast<size_t>(found - names.begin());
}

}  // namespace gradfuse::detail
