#pragma once

#include <gradfuse/detail/tree_encoding.h>

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

namespace gradfuse {

/// The first parameter of the constructor through which a struct that is not an aggregate is
/// rebuilt from its `GRADFUSE_FIELDS`.
struct FromFields {
  explicit FromFields() = default;
};

}  // namespace gradfuse

namespace gradfuse::detail {

template <class T, template <class...> class Template>
inline constexpr bool is_instance = false;
template <template <class...> class Template, class... Parameters>
inline constexpr bool is_instance<Template<Parameters...>, Template> = true;

/// One kind of tree node: `write` takes a value apart, `read` puts one together, and `Values` is
/// the type of the same tree with tensors for variables.
template <class T>
struct TreeNode {
  static_assert(!std::is_same_v<T, T>,
                "not a tree: use a tensor, a variable, a number, a string, an enum, a struct with "
                "GRADFUSE_FIELDS, or a tuple, pair, array, vector, map or optional of trees. A "
                "lambda with captures could hide variables, so make it a struct");
};

template <class T>
using ValuesOf = typename TreeNode<std::remove_cvref_t<T>>::Values;

template <class T, class Key>
void write_child(TreeWriter& writer, const Key& key, const T& child) {
  writer.enter(key);
  TreeNode<T>::write(writer, child);
  writer.leave();
}

template <class T>
std::remove_cvref_t<T> read_child(TreeReader& reader) {
  return TreeNode<std::remove_cvref_t<T>>::read(reader);
}

template <>
struct TreeNode<Tensor> {
  using Values = Tensor;
  static void write(TreeWriter& writer, const Tensor& tensor) { writer.leaf(tensor); }
  static Tensor read(TreeReader& reader) { return reader.leaf().value(); }
};

template <>
struct TreeNode<Variable> {
  using Values = Tensor;
  static void write(TreeWriter& writer, const Variable& variable) { writer.leaf(variable); }
  static Variable read(TreeReader& reader) { return reader.variable(); }
};

template <>
struct TreeNode<tree::Leaf> {
  using Values = Tensor;
  static void write(TreeWriter& writer, const tree::Leaf& leaf) { writer.leaf(leaf); }
  static tree::Leaf read(TreeReader& reader) { return reader.leaf(); }
};

template <class T>
  requires std::is_arithmetic_v<T> || std::is_enum_v<T>
struct TreeNode<T> {
  using Values = T;
  static void write(TreeWriter& writer, T value) {
    if (std::is_arithmetic_v<T>) writer.note_number();
    writer.number(value);
  }
  static T read(TreeReader& reader) { return reader.number<T>(); }
};

template <>
struct TreeNode<Dim> {
  using Values = Dim;
  static void write(TreeWriter& writer, const Dim& size) { writer.number(size.specialize()); }
  static Dim read(TreeReader& reader) { return reader.number<int64_t>(); }
};

template <>
struct TreeNode<SymbolicReal> {
  using Values = SymbolicReal;
  static void write(TreeWriter& writer, const SymbolicReal& real) {
    writer.number(real.specialize());
  }
  static SymbolicReal read(TreeReader& reader) { return SymbolicReal(reader.number<double>()); }
};

template <>
struct TreeNode<Shape> {
  using Values = Shape;
  static void write(TreeWriter& writer, const Shape& shape) {
    writer.length(shape.size());
    for (size_t i = 0; i < shape.size(); ++i) write_child(writer, i, shape[i]);
  }
  static Shape read(TreeReader& reader) {
    Shape shape;
    for (size_t left = reader.length(); left > 0; --left) shape.push_back(read_child<Dim>(reader));
    return shape;
  }
};

template <>
struct TreeNode<std::string> {
  using Values = std::string;
  static void write(TreeWriter& writer, std::string_view text) { writer.text(text); }
  static std::string read(TreeReader& reader) { return reader.text(); }
};

/// What a function's argument is rebuilt as. Borrowed text becomes a string.
template <class T>
using Stored = std::conditional_t<std::is_convertible_v<T, std::string_view>, std::string,
                                  std::remove_cvref_t<T>>;

template <class T>
decltype(auto) stored(const T& value) {
  if constexpr (std::is_same_v<Stored<T>, T>) {
    return value;
  } else {
    return Stored<T>(value);
  }
}

/// Writes a function's arguments as their tuple would be. A module cannot be copied into one.
template <class... Args>
void write_arguments([[maybe_unused]] TreeWriter& writer, const Args&... args) {
  [[maybe_unused]] size_t position = 0;
  (write_child<Stored<Args>>(writer, position++, stored(args)), ...);
}

template <class T>
struct TreeNode<std::optional<T>> {
  using Values = std::optional<ValuesOf<T>>;
  static void write(TreeWriter& writer, const std::optional<T>& value) {
    writer.length(value ? 1 : 0);
    if (value) TreeNode<T>::write(writer, *value);
  }
  static std::optional<T> read(TreeReader& reader) {
    if (reader.length() == 0) return std::nullopt;
    return read_child<T>(reader);
  }
};

template <class T>
struct TreeNode<std::vector<T>> {
  using Values = std::vector<ValuesOf<T>>;
  static void write(TreeWriter& writer, const std::vector<T>& values) {
    writer.length(values.size());
    for (size_t i = 0; i < values.size(); ++i) write_child<T>(writer, i, values[i]);
  }
  static std::vector<T> read(TreeReader& reader) {
    const size_t length = reader.length();
    std::vector<T> values;
    values.reserve(length);
    for (size_t i = 0; i < length; ++i) values.push_back(read_child<T>(reader));
    return values;
  }
};

template <class Key, class T, class Compare>
struct TreeNode<std::map<Key, T, Compare>> {
  using Values = std::map<Key, ValuesOf<T>, Compare>;
  static void write(TreeWriter& writer, const std::map<Key, T, Compare>& values) {
    writer.length(values.size());
    for (const auto& [key, value] : values) {
      TreeNode<Key>::write(writer, key);
      write_child(writer, key, value);
    }
  }
  static std::map<Key, T, Compare> read(TreeReader& reader) {
    std::map<Key, T, Compare> values;
    for (size_t left = reader.length(); left > 0; --left) {
      Key key = read_child<Key>(reader);
      values.emplace(std::move(key), read_child<T>(reader));
    }
    return values;
  }
};

/// Tuples, pairs and arrays.
template <class T, class Indices = std::make_index_sequence<std::tuple_size_v<T>>>
struct TupleNode;

template <class T, size_t... I>
struct TupleNode<T, std::index_sequence<I...>> {
  static void write([[maybe_unused]] TreeWriter& writer, [[maybe_unused]] const T& values) {
    (write_child(writer, I, std::get<I>(values)), ...);
  }
  // Braces evaluate from left to right.
  static T read([[maybe_unused]] TreeReader& reader) {
    return T{read_child<std::tuple_element_t<I, T>>(reader)...};
  }
};

template <class... T>
struct TreeNode<std::tuple<T...>> : TupleNode<std::tuple<T...>> {
  using Values = std::tuple<ValuesOf<T>...>;
};

template <class A, class B>
struct TreeNode<std::pair<A, B>> : TupleNode<std::pair<A, B>> {
  using Values = std::pair<ValuesOf<A>, ValuesOf<B>>;
};

template <class T, size_t N>
struct TreeNode<std::array<T, N>> : TupleNode<std::array<T, N>> {
  using Values = std::array<ValuesOf<T>, N>;
};

/// Converts to anything, to find out whether an aggregate has one more member.
struct AnyMember {
  template <class T>
  operator T() const;
};

template <class T, class Fields = decltype(std::declval<const T&>().gradfuse_fields())>
struct StructNode;

template <class T, class... Field>
struct StructNode<T, std::tuple<const Field&...>> {
  static void write(TreeWriter& writer, const T& value) {
    std::apply(
        [&](const Field&... field) {
          if constexpr (std::is_aggregate_v<T>) {
            writer.check_order(T::gradfuse_field_names(), {std::addressof(field)...});
          }
          size_t i = 0;
          (write_child(writer, FieldName{T::gradfuse_field_names(), i++}, field), ...);
        },
        value.gradfuse_fields());
  }

  static T read(TreeReader& reader) {
    if constexpr (std::is_constructible_v<T, FromFields, Field...> && !std::is_aggregate_v<T>) {
      return T{FromFields(), read_child<Field>(reader)...};
    } else if constexpr (!std::is_aggregate_v<T>) {
      static_assert(std::is_aggregate_v<T>,
                    "to be rebuilt, a struct with constructors needs one that takes "
                    "gradfuse::FromFields and then each of its GRADFUSE_FIELDS");
    } else if constexpr (requires { typename T::GradfuseBase; }) {
      return read_aggregate(reader, typename T::GradfuseBase());
    } else {
      return read_aggregate(reader);
    }
  }

  template <class... Base>
  static T read_aggregate(TreeReader& reader, Base&&... base) {
    static_assert(
        !requires { T{std::declval<Base>()..., std::declval<Field>()..., AnyMember()}; },
        "to be rebuilt, a struct must list every data member in GRADFUSE_FIELDS");
    return T{std::forward<Base>(base)..., read_child<Field>(reader)...};
  }
};

template <class T>
concept HasFields = requires { T::gradfuse_field_names(); };

template <HasFields T>
  requires(!IsModule<T>)
struct TreeNode<T> {
  using Values = T;
  static void write(TreeWriter& writer, const T& value) { StructNode<T>::write(writer, value); }
  static T read(TreeReader& reader) { return StructNode<T>::read(reader); }
};

/// A module is its mode, and then what `Contents` writes and reads.
template <class T, class Contents>
struct ModuleNode {
  using Values = T;
  static void write(TreeWriter& writer, const T& module) {
    writer.mode(mode_of(module));
    Contents::write(writer, module);
  }
  static T read(TreeReader& reader) {
    const std::optional<Phase> mode = reader.mode();
    T module = Contents::read(reader);
    mode_of(module).set(mode);
    return module;
  }
};

template <HasFields T>
  requires IsModule<T>
struct TreeNode<T> : ModuleNode<T, StructNode<T>> {};

template <class T>
struct NoContents {
  static void write(TreeWriter&, const T&) {}
  static T read(TreeReader&) { return {}; }
};

/// A module with no data members needs no `GRADFUSE_FIELDS`.
template <IsModule T>
  requires(!HasFields<T> && sizeof(T) == sizeof(typename T::GradfuseBase))
struct TreeNode<T> : ModuleNode<T, NoContents<T>> {};

}  // namespace gradfuse::detail
