// The module, and its errors.
#include "weft/python/bindings.h"
#include "weft/runtime/spelling.h"

namespace weft::python {
namespace {

/// nanobind's own translation fails on a message that is not UTF-8. The translator that is added last comes first.
template <class Failure>
nb::object bind_error(nb::module_& module, const char* name, nb::handle base) {
  nb::exception<Failure> type(module, name, base);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* raised) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Failure& failure) {
          PyErr_SetObject(static_cast<PyObject*>(raised), to_str(failure.what()).ptr());
        }
      },
      type.ptr());
  return type;
}

}  // namespace

nb::str to_str(std::string_view text) {
  PyObject* const decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace");
  if (!decoded) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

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
  bind_error<weft::OutOfMemory>(module, "OutOfMemory", bind_error<weft::Error>(module, "Error", PyExc_RuntimeError));

  bind_results(module);
  bind_inputs(module);
  nb::class_<weft::Model> model = bind_model(module);
  bind_generation(module, model);
  bind_nodes(module, model);
  bind_training(module);
}
