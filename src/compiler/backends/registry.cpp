#include "compiler/backends/registry.h"

#include <algorithm>
#include <numeric>

#include "compiler/backends/graph_view.h"
#include "compiler/backends/user_backend.h"
#include "core/cell.h"
#include "platform/process.h"

namespace gradfuse {
namespace detail {
namespace {

constexpr int contract_version = 1;

struct Registry {
  Registry() {
    for (BackendEntry& entry : built_in_backends()) {
      const std::string name = entry.name;
      entries[name] = std::make_shared<const BackendEntry>(std::move(entry));
    }
    chosen = entries.at("native");
  }

  std::map<std::string, EntryPointer> entries;
  EntryPointer chosen;
};

constinit std::mutex registry_mutex;
constinit Lazy<Registry> registry;

constinit std::atomic<bool (*)(const std::string&)> dependency_probe = can_load_library;

template <class... Args>
[[noreturn]] void refuse(const std::string& name, fmt::format_string<const Args&...> problem,
                         const Args&... args) {
  throw compiler::InvalidBackend(
      with_origin(fmt::format(fmt::runtime(fmt::string_view(problem)), args...)), name);
}

/// The Levenshtein distance, ignoring case.
size_t edit_distance(std::string_view a, std::string_view b) {
  const auto lower = [](char letter) { return std::tolower(static_cast<unsigned char>(letter)); };
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j)
      diagonal =
          std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1,
                                          diagonal + (lower(letter) == lower(b[j - 1]) ? 0 : 1)}));
  }
  return row.back();
}

EntryPointer entry_of(const compiler::Backend& backend) {
  const auto& [name, entry] = Access::state(backend);
  if (entry) return entry;
  {
    const Lock lock(registry_mutex);
    if (name.empty()) return registry.get().chosen;
    if (const auto found = registry.get().entries.find(name); found != registry.get().entries.end())
      return found->second;
  }
  raise_unknown_backend(name, compiler::list_backends({}));
}

EntryPointer usable_entry(const compiler::Backend& backend) {
  EntryPointer entry = entry_of(backend);
  if (const int version = entry->capabilities.contract_version;
      version < 1 || version > contract_version)
    refuse(entry->name, "{} must be written for contract version {}, but has {}", describe(*entry),
           contract_version, version);
  for (const std::string& dependency : entry->capabilities.optional_deps) {
    if (!dependency_probe.load()(dependency))
      refuse(entry->name, "{} needs {}, which is not installed", describe(*entry), dependency);
  }
  return entry;
}

compiler::Backend as_backend(EntryPointer entry) {
  compiler::Backend backend(entry->name);
  Access::state(backend).entry = std::move(entry);
  return backend;
}

}  // namespace

std::string describe(const BackendEntry& entry) {
  return entry.name.empty() ? "the backend" : fmt::format("the backend \"{}\"", entry.name);
}

void ChosenBackend::check_dtypes(const Region& function, const Feeds& feeds) const {
  if (!entry || entry->capabilities.dtypes.empty()) return;
  // Only the user's own tensors are checked. Random state, the token, run-time scalars and the
  // handles of functions are inputs that the library adds.
  const std::vector<TensorType> inputs = input_types(function.graph());
  std::vector<TensorType> types = output_types(function.graph());
  types.resize(types.size() - static_cast<size_t>(std::ranges::count(
                                  feeds.variables, true, &Feeds::VariableUse::assigned)));
  for (const Feeds::Argument& argument : feeds.arguments) types.push_back(inputs[argument.input]);
  for (const auto& [input, value] : feeds.outside) {
    if (!state_of(value).source.number) types.push_back(inputs[input]);
  }
  for (const Feeds::VariableUse& use : feeds.variables) {
    if (use.input && !(use.closed_over && cell_of(*use.closed_over).is_token))
      types.push_back(inputs[*use.input]);
  }
  for (const TensorType& type : types) {
    if (std::ranges::count(entry->capabilities.dtypes, type.dtype) == 0)
      fail<DTypeError>("{} does not support {}, but {} takes or returns a {}", describe(*entry),
                       type.dtype, function.name(), type);
  }
}

ChosenBackend choose_backend(const compiler::Backend& backend, const std::string& mode,
                             const compiler::Options& options) {
  const EntryPointer entry = usable_entry(backend);
  compiler::Options all = options;
  if (!mode.empty()) all.merge(compiler::list_mode_options(mode));
  return {entry->make ? entry->make(all) : user_backend(entry, all), entry};
}

void raise_unknown_backend(const std::string& name, const std::vector<std::string>& known) {
  std::vector<std::string> near;
  std::ranges::copy_if(known, std::back_inserter(near), [&](const std::string& other) {
    return edit_distance(name, other) <= (other.size() + 2) / 3;
  });
  std::ranges::sort(near, {}, [&](const std::string& other) {
    return std::pair(edit_distance(name, other), other);
  });
  std::string list;
  for (const std::string& other : known) list += (list.empty() ? "" : ", ") + other;
  const std::string guess = near.empty() ? "" : fmt::format(". Did you mean \"{}\"?", near[0]);
  throw compiler::InvalidBackend(
      with_origin(
          fmt::format("the backend must be one of {}, but got \"{}\"{}", list, name, guess)),
      name, near);
}

void set_dependency_probe(bool (*is_present)(const std::string&)) { dependency_probe = is_present; }

}  // namespace detail

namespace compiler {

using namespace detail;

Backend::Backend(Access, BackendFunction function) {
  if (!function) refuse("", "a backend must be a name or a callable, but got an empty function");
  state_.entry = std::make_shared<const BackendEntry>(
      BackendEntry{.name = "", .function = std::move(function)});
}

Runner Backend::operator()(const Graph& graph, const std::vector<Tensor>& example_inputs,
                           const Options& options) const {
  const EntryPointer entry = usable_entry(*this);
  return entry->make ? runner_of(graph, *entry->make(options))
                     : entry->function(graph, example_inputs, options);
}

void register_backend(BackendFunction fn, const std::string& name, std::vector<std::string> tags,
                      const BackendCapabilities& capabilities) {
  const OpScope op("register_backend", Location());
  if (name.empty() || !fn) refuse(name, "needs a function and a name, but got an empty one");
  const auto entry = std::make_shared<const BackendEntry>(
      BackendEntry{name, std::move(tags), capabilities, std::move(fn)});
  const Lock lock(registry_mutex);
  if (!registry.get().entries.try_emplace(name, entry).second)
    refuse(name, "needs a new name, but \"{}\" is already registered", name);
}

void register_debug_backend(BackendFunction fn, const std::string& name,
                            const BackendCapabilities& capabilities) {
  register_backend(std::move(fn), name, {"debug"}, capabilities);
}

void register_experimental_backend(BackendFunction fn, const std::string& name,
                                   const BackendCapabilities& capabilities) {
  register_backend(std::move(fn), name, {"experimental"}, capabilities);
}

void unregister_backend(const std::string& name) {
  const OpScope op("unregister_backend", Location());
  if (name.empty()) raise_unknown_backend(name, list_backends({}));
  const EntryPointer entry = entry_of(name);
  if (entry->make) refuse(name, "{} is built in, and cannot be removed", describe(*entry));
  const Lock lock(registry_mutex);
  Registry& all = registry.get();
  all.entries.erase(name);
  if (all.chosen == entry) all.chosen = all.entries.at("native");
}

Backend lookup_backend(const Backend& backend) { return as_backend(entry_of(backend)); }

std::vector<std::string> list_backends(const std::vector<std::string>& exclude_tags) {
  const Lock lock(registry_mutex);
  std::vector<std::string> names;
  for (const auto& [name, entry] : registry.get().entries) {
    if (std::ranges::find_first_of(entry->tags, exclude_tags) == entry->tags.end())
      names.push_back(name);
  }
  return names;
}

BackendCapabilities get_backend_capabilities(const Backend& backend) {
  return entry_of(backend)->capabilities;
}

Backend get_default_backend() { return lookup_backend({}); }

void set_default_backend(const Backend& backend) {
  const OpScope op("set_default_backend", Location());
  EntryPointer entry = usable_entry(
      backend.name().empty() && !Access::state(backend).entry ? Backend("native") : backend);
  const Lock lock(registry_mutex);
  registry.get().chosen.swap(entry);
}

}  // namespace compiler
}  // namespace gradfuse
