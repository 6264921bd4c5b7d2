#include <gradfuse/ops/factories.h>

#include <unordered_map>

#include "core/cell.h"
#include "core/diagnostics.h"
#include "core/support/hash.h"
#include "export/graph_json.h"
#include "io/output.h"
#include "runtime/isolation.h"

// See docs/program-format.md.
namespace gradfuse {
namespace detail {
namespace {

using namespace io::files;

constexpr std::string_view magic = "GRADFUSE";
constexpr uint64_t version = 1;
constexpr size_t version_bytes = 4, word_bytes = 8;
constexpr size_t json_start = magic.size() + version_bytes + word_bytes;
/// The format's limit on nesting in the JSON. Trees and bodies are read recursively, so without one
/// a damaged file could overflow the stack.
constexpr int most_depth = 1024;

void append_number(std::string& bytes, uint64_t number, size_t count) {
  for (size_t i = 0; i < count; ++i) bytes += static_cast<char>(number >> (8 * i));
}

std::string checksum_of(std::string_view bytes) {
  return fmt::format("{:016x}", hash_bytes(bytes));
}

/// `numbers` gives the position of each weight by its id.
Json write_overload(const Overload& overload, const std::unordered_map<uint64_t, size_t>& numbers) {
  GraphWriter writer(overload.symbols());
  Json cases;
  for (const ProgramCase& each : overload.cases) {
    Json json = {{"graph", writer.write(each.graph())},
                 {"result", outline_to_json(each.result)},
                 {"guards", Json::array()},
                 {"weights", Json::array()}};
    for (const Guard& guard : each.guards) json["guards"].push_back(writer.write(guard));
    for (const Feeds::VariableUse& use : each.feeds.variables) {
      json["weights"].push_back(
          {{"weight", numbers.at(use.in({}).id())}, {"assigned", use.assigned}});
      if (use.input) json["weights"].back()["input"] = *use.input;
    }
    for (const Feeds::Draws& draws : each.feeds.draws)
      json["draws"] = {{"input", draws.input}, {"count", draws.count}};
    cases.push_back(std::move(json));
  }
  return {{"arguments", outline_to_json(overload.arguments)},
          {"tensors", overload.argument_types().size()},
          {"sizes", writer.table()},
          {"cases", std::move(cases)}};
}

class ProgramReader {
 public:
  ProgramReader(const std::filesystem::path& path, Device device)
      : file_("load_program", path), device_(device) {}

  ExportedProgram read() {
    const Json json = parse_object(file_, checked_header(), most_depth);
    const auto state = std::make_shared<ProgramState>();
    try {
      for (const Json& weight : list_in(json.at("weights"))) {
        weights_.push_back(read_weight(weight));
        if (!state->weights.emplace(weight.at("name").get<std::string>(), weights_.back()).second)
          fail("two weights have one name");
      }
      if (!data_.empty())
        file_.raise(fmt::format("is damaged: it has {} bytes too many", data_.size()));
      for (const auto& [name, overloads] :
           json.at("entry_points").get_ref<const Json::object_t&>()) {
        for (const Json& overload : list_in(overloads))
          state->entries[name].push_back(read_overload(name, overload));
      }
    } catch (const FormatError&) {
      throw;
    } catch (const std::exception& error) {
      file_.raise(fmt::format("is not a valid program: {}", error.what()));
    }
    return Access::make<ExportedProgram>(state);
  }

 private:
  /// Checks the header's magic, length, checksum and version, and returns its JSON text.
  std::string_view checked_header() {
    const std::string_view bytes = file_.bytes();
    if (!magic.starts_with(bytes.substr(0, magic.size())))
      file_.raise_not("a program file", "it does not start with GRADFUSE");
    if (bytes.size() < json_start + word_bytes) file_.raise("is truncated within its header");
    const uint64_t length = little_endian(bytes.substr(json_start - word_bytes, word_bytes));
    if (length > bytes.size() - json_start - word_bytes)
      file_.raise(fmt::format(
          "is truncated or damaged: it has {} bytes, but its header alone would have {}",
          bytes.size(), length));
    const std::string_view header = bytes.substr(0, json_start + length);
    if (little_endian(bytes.substr(header.size(), word_bytes)) != hash_bytes(header))
      file_.raise("is damaged: its header does not match its checksum");
    if (const uint64_t own = little_endian(bytes.substr(magic.size(), version_bytes));
        own != version) {
      file_.raise(fmt::format("has version {} of the format, but this release knows only {}{}", own,
                              version, own > version ? ". Use a newer release" : ""));
    }
    data_ = bytes.substr(header.size() + word_bytes);
    return header.substr(json_start);
  }

  Variable read_weight(const Json& json) {
    const std::string what = fmt::format("the weight \"{}\"", json.at("name").get<std::string>());
    const DType dtype = dtype_from_json(json.at("dtype"));
    std::vector<uint64_t> sizes;
    for (const Json& size : list_in(json.at("shape")))
      sizes.push_back(position_in(size, INT64_MAX));
    const size_t count = file_.bytes_for(what, sizes, itemsize(dtype));
    if (count > data_.size()) file_.raise(fmt::format("is truncated within {}", what));
    const std::string_view bytes = std::exchange(data_, data_.substr(count)).substr(0, count);
    if (json.at("checksum") != checksum_of(bytes))
      file_.raise(fmt::format("is damaged: {} does not match its checksum", what));
    return make_variable(moved(file_.decode(bytes, {dtype}, sizes), device_),
                         {.trainable = json.at("trainable").get<bool>()});
  }

  /// Each input must have one source of its type, and each assigned weight an output.
  Feeds read_feeds(const Json& json, const Graph& graph, size_t arguments) const {
    Feeds feeds;
    const std::vector<TensorType> inputs = input_types(graph);
    feeds.input_count = inputs.size();
    std::set<size_t> fed;
    const auto feed = [&](size_t input, const TensorType* type) {
      if (input >= inputs.size() || !fed.insert(input).second ||
          (type && !same(*type, inputs[input])))
        fail("input {} does not fit its source", input);
      return input;
    };
    for (size_t i = 0; i < arguments; ++i) feeds.arguments.push_back({feed(i, nullptr), i});
    std::vector<TensorType> assigned;
    std::set<uint64_t> assigned_ids;
    for (const Json& use : list_in(json.at("weights"))) {
      const Variable& weight = weights_[position_in(use.at("weight"), weights_.size())];
      feeds.variables.push_back(
          {std::nullopt, weight, std::nullopt, use.at("assigned").get<bool>()});
      if (use.contains("input"))
        feeds.variables.back().input =
            feed(position_in(use["input"], inputs.size()), &cell_of(weight).type);
      if (!feeds.variables.back().assigned) continue;
      if (!assigned_ids.insert(weight.id()).second) fail("a weight is assigned twice");
      assigned.push_back(cell_of(weight).type);
    }
    if (json.contains("draws")) {
      const TensorType counter{int64};
      const size_t first = feed(position_in(json["draws"].at("input"), inputs.size()), &counter);
      feed(first + 1, &counter);
      feeds.draws.push_back(
          {first, default_generator(),
           static_cast<int64_t>(position_in(json["draws"].at("count"), INT32_MAX))});
    }
    const std::vector<TensorType> outputs = output_types(graph);
    if (fed.size() != inputs.size()) fail("an input has no source");
    if (assigned.size() > outputs.size() ||
        !same(assigned, std::span(outputs).last(assigned.size())))
      fail("an assigned weight has no output of its type");
    return feeds;
  }

  Overload read_overload(const std::string& name, const Json& json) const {
    const GraphReader reader(json.at("sizes"));
    const size_t arguments = position_in(json.at("tensors"), INT32_MAX);
    Overload overload{outline_from_json(json.at("arguments"), arguments), {}};
    for (const Json& each : list_in(json.at("cases"))) {
      ProgramCase& made = overload.cases.emplace_back();
      Graph graph = reader.graph(each.at("graph"));
      made.feeds = read_feeds(each, graph, arguments);
      made.region = region_for(name, std::move(graph), made.feeds);
      made.result = outline_from_json(each.at("result"), made.result_types().size());
      for (const Json& guard : list_in(each.at("guards")))
        made.guards.push_back(reader.guard(guard));
    }
    if (overload.cases.empty()) fail("an entry point has no graph");
    for (const Dim& symbol : overload.symbols()) {
      if (!overload.source_of(symbol)) fail("a symbol is the size of no argument");
    }
    return overload;
  }

  InputFile file_;
  Device device_;
  /// What is left of the weights' bytes.
  std::string_view data_;
  std::vector<Variable> weights_;
};

}  // namespace
}  // namespace detail

using namespace detail;

void ExportedProgram::save(const std::filesystem::path& path) const {
  const OpScope op("save", Location());
  const ProgramState& program = state_of(*this);
  Json json = {{"weights", Json::array()}, {"entry_points", Json::object()}};
  std::vector<Tensor> tensors;
  std::unordered_map<uint64_t, size_t> numbers;
  for (const auto& [name, weight] : program.weights) {
    numbers[weight.id()] = tensors.size();
    const Tensor& value = tensors.emplace_back(as_contiguous(load(cell_of(weight))));
    const auto sizes = hints_of(value.shape());
    json["weights"].push_back({{"name", name},
                               {"dtype", to_string(value.dtype())},
                               {"shape", std::vector(sizes.begin(), sizes.end())},
                               {"trainable", weight.trainable()},
                               {"checksum", checksum_of(bytes_in(value))}});
  }
  for (const auto& [name, overloads] : program.entries) {
    for (const Overload& overload : overloads)
      json["entry_points"][name].push_back(write_overload(overload, numbers));
  }
  std::string text;
  try {
    text = json.dump();
  } catch (const Json::type_error&) {
    fail<FormatError>("a program's names and strings must be UTF-8, but one is not");
  }
  if (text.size() > most_json_bytes)
    fail<FormatError>("a program's graphs can take at most {} bytes, but got {}", most_json_bytes,
                      text.size());
  std::string header(magic);
  append_number(header, version, version_bytes);
  append_number(header, text.size(), word_bytes);
  header += text;
  append_number(header, hash_bytes(header), word_bytes);
  write_tensors("save", path, header, tensors);
}

ExportedProgram load_program(const std::filesystem::path& path, const LoadOptions& options) {
  const Isolation isolation;
  const LastingResults lasting;
  return ProgramReader(path, options.device).read();
}

}  // namespace gradfuse
