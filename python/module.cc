// The module, and its errors.
#include "weft/python/bindings.h"
#include "weft/runtime/spelling.h"

namespace weft::python {

void refuse(nb::handle found, std::string_view expected) {
  constexpr size_t longest = 60;
  const nb::str start(nb::repr(found)[nb::slice(size_t{0}, longest)]);
  throw nb::type_error(fmt::format("expected {}, but found {}", expected, start.c_str()).c_str());
}

void refuse_keyword(std::string_view name, const std::vector<std::string>& known) {
  throw nb::type_error(fmt::format("there is no option '{}'{}", name, suggestion(name, known)).c_str());
}

void naming(std::string_view name, const std::function<void()>& read) {
  try {
    read();
  } catch (const nb::builtin_exception& error) {
    throw nb::type_error(fmt::format("{}: {}", name, error.what()).c_str());
  }
}

}  // namespace weft::python

NB_MODULE(_weft, module) {
  using namespace weft::python;
  nb::set_leak_warnings(false);  // A callback that refers to its own model would be reported at exit.
  module.attr("version") = WEFT_VERSION;
  const nb::exception<weft::Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<weft::OutOfMemory> out_of_memory(module, "OutOfMemory", error);

  bind_results(module);
  bind_inputs(module);
  nb::class_<weft::Model> model = bind_model(module);
  bind_generation(module, model);
  bind_nodes(module, model);
  bind_training(module);
}
