// What the library returns, as classes with read-only fields.
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

#include "weft/python/bindings.h"

namespace weft::python {
namespace {

/// `Name(field=value, ...)`, without the fields that are None or empty.
std::string describe(nb::handle self) {
  std::vector<std::string> fields;
  for (const nb::handle name : self.attr("__match_args__")) {
    const std::string value = nb::repr(self.attr(name)).c_str();
    if (value != "None" && value != "''" && value != "[]") fields.push_back(nb::cast<std::string>(name) + '=' + value);
  }
  return fmt::format("{}({})", nb::cast<std::string>(self.type().attr("__name__")), fmt::join(fields, ", "));
}

template <class T>
class Result {
 public:
  Result(nb::module_& module, const char* name) : class_(module, name) { class_.def("__repr__", describe); }

  /// A member, or a function of the object.
  template <class Getter>
  Result& field(const char* name, Getter getter, const char* doc = "") {
    class_.def_prop_ro(
        name, [getter](const T& self) { return std::invoke(getter, self); }, doc);
    names_.append(name);
    class_.attr("__match_args__") = nb::tuple(names_);
    return *this;
  }

  /// A member as a NumPy array that keeps the object alive.
  Result& array(const char* name, std::vector<float> T::*member) {
    return field(name, [member](const T& self) {
      return nb::ndarray<nb::numpy, const float, nb::ndim<1>>((self.*member).data(), {(self.*member).size()},
                                                              nb::find(self));
    });
  }

  Result& truncated_and_error() {
    return field("truncated", &T::truncated).field("error", &T::error, "If not empty, why this input failed.");
  }

  nb::class_<T>* operator->() { return &class_; }

 private:
  nb::class_<T> class_;
  nb::list names_;
};

using ByteSpan = std::pair<uint32_t, uint32_t>;

void bind_encoder_results(nb::module_& module) {
  Result<Embedding>(module, "Embedding")
      .array("values", &Embedding::values)
      .field("tokens", &Embedding::tokens)
      .truncated_and_error();
  Result<Label>(module, "Label")
      .field("label", &Label::label)
      .field("score", &Label::score)
      .field("token", &Label::token)
      .field(
          "byte_span",
          [](const Label& self) {
            return self.span ? std::optional(ByteSpan(self.span->begin, self.span->end)) : std::nullopt;
          },
          "Where it lies in `text.encode()`.");
  Result<Classification>(module, "Classification")
      .field("labels", &Classification::labels)
      .array("logits", &Classification::logits)
      .field("tokens", &Classification::tokens)
      .truncated_and_error();
  Result<Relevance>(module, "Relevance")
      .field("score", &Relevance::score)
      .field("tokens", &Relevance::tokens)
      .truncated_and_error();
}

template <class T>
Result<T> hypothesis(nb::module_& module, const char* name) {
  return Result<T>(module, name)
      .field("text", &T::text)
      .field("ids", &T::ids)
      .field("score", &T::score)
      .field("finish_reason", [](const T& self) { return to_string(self.finish_reason); })
      .field("logprobs", &T::logprobs);
}

void bind_generation_results(nb::module_& module) {
  hypothesis<Hypothesis>(module, "Hypothesis");
  hypothesis<Generation>(module, "Generation")
      .field("alternatives", &Generation::alternatives)
      .field("seed", &Generation::seed)
      .field("prompt_tokens", &Generation::prompt_tokens)
      .truncated_and_error();
  Result<StreamPiece>(module, "StreamPiece")
      .field("input", &StreamPiece::input, "Which of the call's prompts it belongs to.")
      .field("ids", &StreamPiece::ids)
      .field("text", &StreamPiece::text);
  Result<Score>(module, "Score")
      .field("logprob", &Score::logprob)
      .field("tokens", &Score::tokens)
      .field("perplexity", &Score::perplexity)
      .field("ids", &Score::ids)
      .field("logprobs", &Score::logprobs)
      .truncated_and_error();
}

void bind_training_results(nb::module_& module) {
  Result<StepResult>(module, "StepResult")
      .field("step", &StepResult::step)
      .field("loss", &StepResult::loss)
      .field("learning_rate", &StepResult::learning_rate)
      .field("grad_norm", &StepResult::grad_norm);
  Result<Evaluation>(module, "Evaluation")
      .field("loss", &Evaluation::loss)
      .field("labels", &Evaluation::labels)
      .field("accuracy", &Evaluation::accuracy)
      ->def("__add__", [](Evaluation self, const Evaluation& other) { return self += other; });
}

void bind_descriptions(nb::module_& module) {
  Result<MemoryUse>(module, "MemoryUse")
      .field("weights", &MemoryUse::weights)
      .field("state", &MemoryUse::state)
      .field("arena", &MemoryUse::arena)
      .field("total", &MemoryUse::total);
  Result<Facts>(module, "Facts")
      .field("model_type", &Facts::model_type)
      .field("architecture", &Facts::architecture)
      .field("structure", [](const Facts& self) { return to_string(self.structure); })
      .field("head", [](const Facts& self) { return to_string(self.head); })
      .field("labels", &Facts::labels)
      .field("width", &Facts::width)
      .field("feature_count", &Facts::feature_count)
      .field("vocabulary_size", &Facts::vocabulary_size)
      .field("max_positions", &Facts::max_positions);
}

}  // namespace

void bind_results(nb::module_& module) {
  bind_encoder_results(module);
  bind_generation_results(module);
  bind_training_results(module);
  bind_descriptions(module);
}

}  // namespace weft::python
