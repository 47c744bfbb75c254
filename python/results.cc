// What the library returns, as classes with read-only fields.
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

#include "weft/graph/profile.h"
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

  Result& outcome() {
    return field("truncated", &T::truncated)
        .field(
            "error", [](const T& self) { return to_str(self.error); }, "If not empty, why this input failed.")
        .field("model_failed", &T::model_failed,
               "Whether the error is the model's or the device's, and not the input's.")
        .field("out_of_memory", &T::out_of_memory,
               "Whether the error is that the input did not fit in the memory that was left.");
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
      .outcome();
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
      .outcome();
  Result<Relevance>(module, "Relevance")
      .field("score", &Relevance::score)
      .field("tokens", &Relevance::tokens)
      .outcome();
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
      .outcome();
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
      .outcome();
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

void bind_profile(nb::module_& module) {
  using Site = Profile::Site;
  Result<Site>(module, "ProfileSite")
      .field("scope", [](const Site& self) { return to_str(self.scope); })
      .field("op", &Site::op)
      .field("device", [](const Site& self) { return to_string(self.device); })
      .field("dtype", [](const Site& self) { return to_string(self.dtype); })
      .field("shape", [](const Site& self) -> std::vector<int64_t> { return self.shape; })
      .field("runs", &Site::runs)
      .field("seconds", &Site::seconds)
      .field("flops", [](const Site& self) { return self.cost.flops; })
      .field("bytes", [](const Site& self) { return self.cost.bytes; });
  nb::class_<Profile>(module, "Profile", "As a model's `profile`, it gets the time of each kernel.")
      .def(nb::init<>())
      .def("sites", &Profile::sites, "Each op of each layer at each size, with the sums of its runs.");
}

}  // namespace

void bind_results(nb::module_& module) {
  bind_encoder_results(module);
  bind_generation_results(module);
  bind_training_results(module);
  bind_descriptions(module);
  bind_profile(module);
}

}  // namespace weft::python
