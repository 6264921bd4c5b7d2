// Prints tensors as NumPy's `str` does with its default options.
#include <algorithm>
#include <cmath>
#include <ostream>
#include <vector>

#include "core/diagnostics.h"
#include "core/gpu/placement.h"
#include "core/number.h"
#include "core/tensor_state.h"

namespace gradfuse {

using namespace detail;

namespace {

constexpr int64_t summarised_above = 1000;
constexpr int64_t edge_items = 3;
constexpr size_t line_width = 75;
constexpr int max_decimals = 8;
constexpr int64_t gap = -1;  // Stands for the indices that are left out.

/// The fewest decimals, up to `limit`, that read back as the same element.
std::string shortest(double value, DType dtype, bool scientific, int limit) {
  std::string text;
  for (int decimals = 0; decimals <= limit; ++decimals) {
    text = scientific ? fmt::format("{:#.{}e}", value, decimals)
                      : fmt::format("{:#.{}f}", value, decimals);
    if (to_double(convert(std::strtod(text.c_str(), nullptr), dtype)) == value) break;
  }
  const size_t end = std::min(text.find('e'), text.size());
  const size_t last = text.find_last_not_of('0', end - 1);
  return text.erase(last + 1, end - last - 1);
}

std::string spell_alone(const Number& number, DType dtype) {
  if (dtype == bool_) return std::get<bool>(number) ? "True" : "False";
  const double value = to_double(number);
  if (std::isnan(value)) return "nan";
  if (!is_floating_point(dtype) || std::isinf(value)) return spell_number(number);
  const bool scientific = value != 0 && (std::abs(value) >= 1e16 || std::abs(value) < 1e-4);
  std::string text = shortest(value, dtype, scientific, 21);
  if (const size_t bare = text.find(".e"); bare != std::string::npos) text.erase(bare, 1);
  return text.ends_with('.') ? text + "0" : text;
}

bool needs_exponents(const std::vector<Number>& numbers) {
  double low = HUGE_VAL;
  double high = 0;
  for (const Number& number : numbers) {
    const double magnitude = std::abs(to_double(number));
    if (!std::isfinite(magnitude) || magnitude == 0) continue;
    low = std::min(low, magnitude);
    high = std::max(high, magnitude);
  }
  return high >= 1e8 || low < 1e-4 || high / low > 1e3;
}

/// Pads the decimals of finite floats, so that their points line up.
void align_points(std::vector<std::string>& words, bool scientific) {
  const auto decimals = [](const std::string& word) {
    return std::min(word.find('e'), word.size()) - word.find('.');
  };
  const auto has_point = [](const std::string& word) { return word.find('.') != word.npos; };
  size_t most = 0;
  for (const std::string& word : words) most = std::max(most, has_point(word) ? decimals(word) : 0);
  for (std::string& word : words) {
    if (!has_point(word)) continue;
    word.insert(word.find('.') + decimals(word), most - decimals(word), scientific ? '0' : ' ');
  }
}

/// The numbers as words of one width.
std::vector<std::string> spell_together(const std::vector<Number>& numbers, DType dtype) {
  const bool scientific = needs_exponents(numbers);
  std::vector<std::string> words;
  for (const Number& number : numbers) {
    const bool has_point = is_floating_point(dtype) && std::isfinite(to_double(number));
    words.push_back(has_point ? shortest(to_double(number), dtype, scientific, max_decimals)
                              : spell_alone(number, dtype));
  }
  align_points(words, scientific);
  size_t width = dtype == bool_ ? 5 : 0;
  for (const std::string& word : words) width = std::max(width, word.size());
  for (std::string& word : words) word.insert(0, width - word.size(), ' ');
  return words;
}

/// Joins the words of two parts. Any padding of the second goes to the ends.
std::string spell_complex(const std::string& real, const std::string& size, bool is_negative) {
  const size_t first = size.find_first_not_of(' '), end = size.find_last_not_of(' ') + 1;
  return fmt::format("{}{}{}{}j{}", real, size.substr(0, first), is_negative ? '-' : '+',
                     size.substr(first, end - first), size.substr(end));
}

std::vector<std::string> spell_elements(const std::vector<const std::byte*>& elements,
                                        DType dtype) {
  std::vector<Number> reals, sizes;
  for (const std::byte* element : elements) {
    reals.push_back(load_element(element, to_real(dtype)));
    if (is_complex(dtype)) sizes.emplace_back(std::abs(load_complex(element, dtype).imag()));
  }
  std::vector<std::string> words = spell_together(reals, to_real(dtype));
  for (size_t i = 0; const std::string& size : spell_together(sizes, to_real(dtype))) {
    words[i] = spell_complex(words[i], size, std::signbit(load_complex(elements[i], dtype).imag()));
    ++i;
  }
  return words;
}

class Printer {
 public:
  explicit Printer(const Tensor& tensor) : type_(type_of(tensor)), elements_(elements_of(tensor)) {
    std::vector<const std::byte*> found;
    collect(0, 0, found);
    words_ = spell_elements(found, type_.dtype);
  }

  std::string print(size_t axis = 0) {
    const bool innermost = axis + 1 == type_.rank();
    const std::string indent(axis + 1, ' ');
    std::string text;
    size_t column = indent.size();
    for (const int64_t index : shown(axis)) {
      std::string part = "...";
      if (index != gap) part = innermost ? words_[next_word_++] : print(axis + 1);
      if (!text.empty() && !innermost) {
        text += std::string(type_.rank() - axis - 1, '\n') + indent;
      } else if (!text.empty() && column + 1 + part.size() > line_width - type_.rank()) {
        text.erase(text.find_last_not_of(' ') + 1);
        text += "\n" + indent;
        column = indent.size();
      } else if (!text.empty()) {
        text += ' ';
        ++column;
      }
      text += part;
      column += part.size();
    }
    return "[" + text + "]";
  }

 private:
  std::vector<int64_t> shown(size_t axis) const {
    const int64_t size = hint(type_.shape[axis]);
    const bool summarised = hint(type_.numel()) > summarised_above && size > 2 * edge_items;
    std::vector<int64_t> indices;
    for (int64_t i = 0; i < size; ++i) {
      if (summarised && i == edge_items) {
        indices.push_back(gap);
        i = size - edge_items;
      }
      indices.push_back(i);
    }
    return indices;
  }

  void collect(size_t axis, int64_t offset, std::vector<const std::byte*>& found) const {
    if (axis == type_.rank()) {
      const auto item = static_cast<int64_t>(itemsize(type_.dtype));
      found.push_back(elements_.data + offset * item);
      return;
    }
    for (const int64_t index : shown(axis)) {
      if (index != gap) collect(axis + 1, offset + index * elements_.strides[axis], found);
    }
  }

  const TensorType& type_;
  const Elements& elements_;
  std::vector<std::string> words_;
  size_t next_word_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "<undefined tensor>";
  if (is_tracer(tensor)) return fmt::format("<tracer {}>", type_of(tensor));
  if (is_meta(tensor)) return fmt::format("<meta {}>", type_of(tensor));
  if (is(tensor.numel(), 0)) return "[]";
  if (tensor.device().is_cuda()) return to_string(on_host(tensor));
  if (tensor.dim() > 0) return Printer(tensor).print();
  if (is_complex(tensor.dtype()))
    return fmt::format("({})", spell_elements({elements_of(tensor).data}, tensor.dtype())[0]);
  return spell_alone(load_element(elements_of(tensor).data, tensor.dtype()), tensor.dtype());
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  return stream << to_string(tensor);
}

}  // namespace gradfuse
