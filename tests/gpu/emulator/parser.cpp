#include <algorithm>
#include <cctype>

#include "module.h"

namespace emulator {
namespace {

using Flow = Instruction::Flow;

const Meanings& meanings() {
  static const Meanings table = [] {
    Meanings all = {{"bra", {nullptr, Flow::Branch}}, {"bra.uni", {nullptr, Flow::Branch}},
                    {"call", {nullptr, Flow::Call}},  {"ret", {nullptr, Flow::Return}},
                    {"exit", {nullptr, Flow::Exit}},  {"bar.sync", {nullptr, Flow::Barrier}}};
    add_arithmetic(all);
    add_communication(all);
    return all;
  }();
  return table;
}

bool is_in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
         std::string_view("_%$.-").find(letter) != std::string_view::npos;
}

class Parser {
 public:
  Parser(std::string_view text, Module& module) : text_(text), module_(module) {}

  void run() {
    for (std::string_view word = next(); !word.empty(); word = next()) {
      if (word == ".version" || word == ".target" || word == ".address_size")
        next();
      else if (word == ".entry" || word == ".func")
        function(word == ".entry");
      else if (word != ".visible")
        refuse("the directive", word);
    }
  }

 private:
  struct Callee {
    uint32_t entry;
    /// Its result, and then its parameters.
    std::vector<uint32_t> formals;
  };

  [[noreturn]] static void refuse(const std::string& kind, std::string_view word) {
    throw Fault(kind + " " + std::string(word) + " is not known", 218);
  }

  /// A word or one sign. It is empty at the end.
  std::string_view next() {
    while (!text_.empty() &&
           (std::isspace(static_cast<unsigned char>(text_[0])) != 0 || text_.starts_with("//")))
      text_.remove_prefix(text_[0] == '/' ? std::min(text_.find('\n'), text_.size()) : 1);
    const auto length =
        static_cast<size_t>(std::ranges::find_if_not(text_, is_in_word) - text_.begin());
    const std::string_view word = text_.substr(0, std::max<size_t>(length, 1));
    text_.remove_prefix(word.size());
    return word;
  }

  bool takes(std::string_view word) {
    const std::string_view before = text_;
    if (next() == word) return true;
    text_ = before;
    return false;
  }

  void expect(std::string_view word) {
    if (!takes(word)) refuse("the text", next());
  }

  static uint64_t number(std::string_view word) {
    const bool is_float = word.starts_with("0f") || word.starts_with("0d");
    const std::string digits(word.substr(is_float ? 2 : 0));
    char* end = nullptr;
    const uint64_t value = std::strtoull(digits.c_str(), &end, is_float ? 16 : 0);
    if (end == digits.c_str() || (*end != 0 && *end != 'U')) refuse("the operand", word);
    return value;
  }

  Operand constant(uint64_t value) {
    const auto [entry, is_new] = constants_.try_emplace(value, module_.constants.size());
    if (is_new) module_.constants.emplace_back().fill(value);
    return {entry->second, true};
  }

  uint32_t declare(const std::string& name) {
    names_[name] = {module_.register_count};
    return module_.register_count++;
  }

  void function(bool is_kernel) {
    names_ = {{"%tid.x", {ThreadIndex}},
              {"%ntid.x", {ThreadCount}},
              {"%ctaid.x", {BlockIndex}},
              {"%nctaid.x", {BlockCount}},
              {"%laneid", {LaneIndex}}};
    Kernel kernel{&module_, static_cast<uint32_t>(module_.code.size())};
    Callee callee{kernel.entry, {}};
    if (takes("(")) parameters(kernel, callee);
    const std::string name(next());
    expect("(");
    parameters(kernel, callee);
    if (takes(".reqntid")) {
      kernel.required_threads = static_cast<unsigned>(number(next()));
      while (takes(",")) expect("1");
    }
    expect("{");
    body(kernel, is_kernel);
    if (is_kernel)
      module_.kernels.emplace(name, std::move(kernel));
    else
      callees_.emplace(name, std::move(callee));
  }

  void parameters(Kernel& kernel, Callee& callee) {
    while (!takes(")")) {
      const std::string_view space = next(), type = next();
      const std::string name(next());
      if (space == ".reg") {
        callee.formals.push_back(declare(name));
      } else if (space == ".param") {
        names_[name] = constant(8 * kernel.parameters.size());
        kernel.parameters.push_back(number(type.substr(2)) / 8);
      } else {
        refuse("the parameter", space);
      }
      takes(",");
    }
  }

  void body(Kernel& kernel, bool is_kernel) {
    std::map<std::string_view, uint32_t> labels;
    std::map<size_t, std::string_view> branches;
    for (int depth = 1; depth > 0;) {
      const std::string_view word = next();
      if (word == "{" || word == "}") {
        depth += word == "{" ? 1 : -1;
      } else if (word == ".reg") {
        registers();
      } else if (word == ".shared") {
        shared_memory(kernel);
      } else if (word == ".pragma") {
        text_.remove_prefix(text_.find(';') + 1);
      } else if (takes(":")) {
        labels[word] = static_cast<uint32_t>(module_.code.size());
      } else {
        module_.code.push_back(instruction(word, branches));
        if (is_kernel && module_.code.back().flow == Flow::Return)
          module_.code.back().flow = Flow::Exit;
      }
    }
    module_.code.push_back({Flow::Exit});
    for (const auto& [position, label] : branches) {
      if (!labels.contains(label)) refuse("the label", label);
      module_.code[position].target = labels[label];
    }
  }

  void registers() {
    next();  // `ptxas` checks the types.
    for (bool has_more = true; has_more; has_more = takes(",")) {
      const std::string name(next());
      if (!takes("<")) {
        declare(name);
        continue;
      }
      for (uint64_t i = 0, count = number(next()); i < count; ++i)
        declare(name + std::to_string(i));
      expect(">");
    }
    expect(";");
  }

  void shared_memory(Kernel& kernel) {
    expect(".align");
    const uint64_t alignment = number(next());
    expect(".b8");
    const size_t start = (kernel.shared_bytes + alignment - 1) / alignment * alignment;
    names_[std::string(next())] = constant(start);
    expect("[");
    kernel.shared_bytes = start + number(next());
    expect("]");
    expect(";");
  }

  Instruction instruction(std::string_view word, std::map<size_t, std::string_view>& branches) {
    Instruction made;
    const char* start = word.begin();
    if (word == "@") {
      made.is_negated = takes("!");
      made.guard = operand(next());
      word = next();
    }
    const auto meaning = meanings().find(word);
    if (meaning == meanings().end()) refuse("the instruction", word);
    made.flow = meaning->second.flow;
    made.handler = meaning->second.handler;
    for (word = next(); word != ";"; word = next()) {
      if (word.empty()) refuse("the end of", "the text");
      if (word == "+") {
        made.operands.back().displacement = static_cast<int64_t>(number(next()));
      } else if (made.flow == Flow::Branch) {
        branches[module_.code.size()] = word;
      } else if (const auto callee = callees_.find(word); callee != callees_.end()) {
        made.target = callee->second.entry;
        made.formals = callee->second.formals;
      } else if (word.size() > 1 ||
                 std::string_view(",[]{}()|").find(word) == std::string_view::npos) {
        made.operands.push_back(operand(word));
      }
    }
    made.text.assign(start, word.begin());
    // The two forms of a move with a list differ only in where that is.
    if (made.text.starts_with("mov.b64") && made.operands.size() == 3)
      made.handler =
          meanings().at(made.text.find('{') < made.text.find(',') ? "unpack" : "pack").handler;
    return made;
  }

  Operand operand(std::string_view word) {
    const auto found = names_.find(word);
    return found == names_.end() ? constant(number(word)) : found->second;
  }

  std::string_view text_;
  Module& module_;
  std::map<std::string, Operand, std::less<>> names_;
  std::map<std::string, Callee, std::less<>> callees_;
  std::map<uint64_t, uint32_t> constants_;
};

}  // namespace

Module::Module(std::string_view ptx) { Parser(ptx, *this).run(); }

}  // namespace emulator
