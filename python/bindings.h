// The parts of the module, and what they share.
#pragma once

#include <nanobind/nanobind.h>

#include "weft/python/keywords.h"
#include "weft/python/released.h"
#include "weft/weft.h"

namespace weft::python {

// In the order that they must be bound.
void bind_results(nb::module_& module);
void bind_inputs(nb::module_& module);
nb::class_<Model> bind_model(nb::module_& module);
void bind_generation(nb::module_& module, nb::class_<Model>& model);
void bind_nodes(nb::module_& module, nb::class_<Model>& model);
void bind_training(nb::module_& module);

/// Python's `Subgraph`.
struct Sample {
  std::shared_ptr<const Subgraph> subgraph;
};

const Keywords<ModelOptions>& model_keywords();
/// Unless the caller takes the log, it goes to `logging`.
ModelOptions with_logging(ModelOptions options);

template <class Result>
nb::object to_python(Result result) {
  if constexpr (std::same_as<Result, Tensor>)
    return lend(result);
  else
    return nb::cast(std::move(result));
}

/// A method `(self, inputs, **options)` that runs `call` without the GIL. `result` is the stub of what that returns.
template <class Item, class Options, class Call>
void def_task(nb::class_<Model>& model, const char* name, const char* inputs, std::string_view result, const char* doc,
              Keywords<Options> keywords, Call call) {
  const std::string positional = fmt::format("self, {}: {}", inputs, Value<std::vector<Item>>::type());
  model.def(
      name,
      [=](const Model& self, nb::handle items, const nb::kwargs& given) {
        const ListOf<Item> list = read<std::vector<Item>>(inputs, items);
        const Options options = keywords.read(given);
        return to_python(released([&] { return std::invoke(call, self, list, options); }));
      },
      nb::arg(inputs), nb::arg("options"), nb::sig(keywords.signature(name, positional, result).c_str()), doc);
}

}  // namespace weft::python
