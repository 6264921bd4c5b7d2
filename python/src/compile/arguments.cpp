#include "compile/arguments.h"

#include "trees.h"

namespace gradfuse::python {

Identities PythonArguments::write(detail::TreeWriter& writer) const {
  Identities identities(*uses);
  // Messages name an argument by its position or its keyword.
  const auto write_one = [&](const auto& key, nb::handle value) {
    writer.enter(key);
    write_argument(writer, value, identities);
    writer.leave();
  };
  writer.length(positional.size());
  for (size_t i = 0; const nb::handle value : positional) write_one(i++, value);
  writer.length(keywords.size());
  for (const auto& [keyword, value] : keywords) {
    const auto name = nb::cast<std::string>(keyword);
    writer.text(name);
    write_one(name, value);
  }
  return identities;
}

PythonArguments PythonArguments::read(const tree::Flat& flat, Counterparts& counterparts) const {
  detail::TreeReader reader(flat.structure, flat.leaves);
  nb::list values;
  for (size_t left = reader.length(); left > 0; --left)
    values.append(read_argument(reader, counterparts));
  const nb::dict by_name;
  for (size_t left = reader.length(); left > 0; --left) {
    const nb::object name = nb::cast(reader.text());
    by_name[name] = read_argument(reader, counterparts);
  }
  return {nb::tuple(values), by_name, uses};
}

void PythonArguments::check_unchanged(const tree::Flat& before) const {
  const nb::gil_scoped_acquire locked;
  detail::CompiledCore::check_unchanged(before, [&](detail::TreeWriter& out) { write(out); });
}

}  // namespace gradfuse::python
