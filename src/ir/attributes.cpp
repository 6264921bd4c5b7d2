#include "ir/attributes.h"

#include "core/diagnostics.h"
#include "core/number.h"
#include "ir/graph.h"

namespace gradfuse::detail {
namespace {

using CalleePointer = std::shared_ptr<const Subgraph>;

template <class T>
concept IntegerList = std::same_as<typename T::value_type, int64_t>;

template <class Variant, class Visit>
void for_each_member(Variant& attributes, const Visit& visit) {
  std::visit(
      [&](auto& own) { std::apply([&](auto&... member) { (visit(member), ...); }, own.fields()); },
      attributes);
}

template <class Variant, class Visit>
void visit_sizes(Variant& attributes, const Visit& visit) {
  for_each_member(attributes, [&]<class T>(T& member) {
    if constexpr (std::same_as<const T, const Dim>) visit(member);
    if constexpr (std::same_as<const T, const Shape>) std::ranges::for_each(member, visit);
  });
}

template <class T>
bool same_member(const T& a, const T& b) {
  if constexpr (std::same_as<T, Number>)
    return true;
  else if constexpr (std::same_as<T, Dim> || std::same_as<T, Shape>)
    return same(a, b);
  else
    return a == b;
}

/// Hands out the entries of a flat list to the members that take them. Members that are lists get
/// equal shares of what the others leave.
template <class List>
class ListSplitter {
 public:
  explicit ListSplitter(const List& list) : list_(list) {}

  void expect(bool is_list) { ++(is_list ? lists_ : singles_); }
  bool fits() const {
    return lists_ == 0 ? list_.size() == singles_
                       : list_.size() >= singles_ && (list_.size() - singles_) % lists_ == 0;
  }
  const auto& next() { return list_[next_++]; }
  template <class Member>
  void fill(Member& member) {
    for (size_t i = 0; i < (list_.size() - singles_) / lists_; ++i) member.push_back(next());
  }

 private:
  const List& list_;
  size_t lists_ = 0, singles_ = 0, next_ = 0;
};

template <class T>
constexpr bool is_single_integer = std::integral<T> || std::same_as<T, CheckRole>;

}  // namespace

size_t Attributes::axis() const { return const_cast<Attributes*>(this)->axis(); }

size_t& Attributes::axis() {
  return std::visit(
      [](auto& own) -> size_t& {
        if constexpr (requires { own.axis; })
          return own.axis;
        else
          fail("internal error: a primitive with no axis was asked for one");
      },
      value_);
}

bool same_but_for_value(const Attributes& a, const Attributes& b) {
  const auto equals_b = [&]<class T>(const T& first) {
    const T* second = b.find<T>();
    return second &&
           std::apply(
               [&](const auto&... ours) {
                 return std::apply(
                     [&](const auto&... theirs) { return (same_member(ours, theirs) && ...); },
                     second->fields());
               },
               first.fields());
  };
  return std::visit(equals_b, a.variant());
}

bool same(const Attributes& a, const Attributes& b) {
  const auto* constant = a.find<attr::Constant>();
  return same_but_for_value(a, b) &&
         (!constant || same(constant->value, b.as<attr::Constant>().value));
}

void for_each_size(const Attributes& attributes, FunctionRef<void(const Dim&)> visit) {
  visit_sizes(attributes.variant(), visit);
}

bool has_symbols(const Attributes& attributes) {
  bool found = false;
  visit_sizes(attributes.variant(), [&](const Dim& size) { found = found || size.is_symbolic(); });
  return found;
}

Attributes with_each_size(Attributes attributes, FunctionRef<Dim(const Dim&)> change) {
  visit_sizes(attributes.variant(), [&](Dim& size) { size = change(size); });
  return attributes;
}

Attributes with_sizes(const Attributes& attributes, const Substitution& sizes) {
  return sizes.empty() ? attributes
                       : with_each_size(attributes, [&](const Dim& size) { return sizes(size); });
}

FlatAttributes as_lists(const Attributes& attributes) {
  FlatAttributes flat;
  for_each_member(attributes.variant(), [&]<class T>(const T& member) {
    if constexpr (std::same_as<T, DType>)
      flat.dtype = member;
    else if constexpr (std::same_as<T, Number>)
      flat.value = member;
    else if constexpr (std::same_as<T, Dim>)
      flat.sizes.push_back(member);
    else if constexpr (std::same_as<T, Shape>)
      flat.sizes.append(member.begin(), member.end());
    else if constexpr (IntegerList<T>)
      flat.integers.append(member.begin(), member.end());
    else if constexpr (is_single_integer<T>)
      flat.integers.push_back(static_cast<int64_t>(member));
    else
      static_assert(std::same_as<T, CalleePointer>);
  });
  return flat;
}

void fill_from_lists(const FlatAttributes& flat, Attributes& attributes) {
  ListSplitter integers(flat.integers);
  ListSplitter sizes(flat.sizes);
  for_each_member(attributes.variant(), [&]<class T>(const T&) {
    if constexpr (std::same_as<T, Dim> || std::same_as<T, Shape>)
      sizes.expect(std::same_as<T, Shape>);
    else if constexpr (IntegerList<T> || is_single_integer<T>)
      integers.expect(IntegerList<T>);
  });
  if (!integers.fits() || !sizes.fits())
    fail("a primitive needs other attributes than {} axes and {} sizes", flat.integers.size(),
         flat.sizes.size());
  for_each_member(attributes.variant(), [&]<class T>(T& member) {
    if constexpr (std::same_as<T, DType>)
      member = flat.dtype.value_or(float32);
    else if constexpr (std::same_as<T, Number>)
      member = flat.value.value_or(Number());
    else if constexpr (std::same_as<T, Dim>)
      member = sizes.next();
    else if constexpr (std::same_as<T, Shape>)
      sizes.fill(member);
    else if constexpr (IntegerList<T>)
      integers.fill(member);
    else if constexpr (is_single_integer<T>)
      member = static_cast<T>(integers.next());
  });
}

std::string to_string(const Attributes& attributes) {
  std::string text;
  std::string_view names =
      std::visit([](const auto& own) { return own.field_names; }, attributes.variant());
  for_each_member(attributes.variant(), [&]<class T>(const T& member) {
    const std::string_view name = take_name(names);
    if (name == "dtype" || name == "shape") return;
    if constexpr (std::same_as<T, CalleePointer>)
      text += " " + member->name();
    else if constexpr (std::same_as<T, Number>)
      text += " " + spell_number(member);
    else if constexpr (IntegerList<T>)
      text += fmt::format(" {}={}", name, Shape(member.begin(), member.end()));
    else if constexpr (std::same_as<T, Shape>)
      text += member.empty() ? "" : fmt::format(" {}={}", name, member);
    else
      text += fmt::format(" {}={}", name, member);
  });
  return text;
}

}  // namespace gradfuse::detail
