// The Trainer, and what makes its models and batches.
#include <deque>
#include <mutex>

#include "weft/python/bindings.h"

namespace weft::python {
namespace {

using namespace nb::literals;

/// A Trainer that no use from Python can corrupt: threads take turns, and queued batches last until they are collected.
class GuardedTrainer {
 public:
  GuardedTrainer(const Model& model, const TrainOptions& options)
      : trainer_(released([&] { return Trainer(model, options); })) {}
  ~GuardedTrainer() {
    released([&] { trainer_.reset(); });
  }

  template <class Call, class... Arguments>
  auto operator()(const Call& call, const Arguments&... arguments) {
    const Released scope;
    const std::lock_guard lock(mutex_);
    return std::invoke(call, *trainer_, arguments...);
  }

  void queue(std::vector<Batch> batches) {
    (*this)([&](Trainer& trainer) {
      while (std::ssize(queued_) > trainer.queued()) queued_.pop_front();
      trainer.queue(batches);
      queued_.push_back(std::move(batches));
    });
  }

 private:
  std::recursive_mutex mutex_;  // The log may ask for `steps`.
  std::deque<std::vector<Batch>> queued_;
  std::optional<Trainer> trainer_;
};

/// `Trainer::method` as a method of the guard.
template <auto method, class... Arguments>
auto guarded(GuardedTrainer& self, Arguments... arguments) {
  return self(method, arguments...);
}

std::vector<Batch> one_or_more(nb::handle batches) {
  return read<std::vector<Batch>>("batches", nb::isinstance<Batch>(batches) ? nb::make_tuple(batches) : batches);
}

Keywords<TrainOptions> training_keywords() {
  using Options = TrainOptions;
  return {{"task", &Options::task, parse_task},
          {"learning_rate", &Options::learning_rate},
          {"lr_scheduler_type", &Options::lr_scheduler_type, parse_schedule},
          {"warmup_steps", &Options::warmup_steps},
          {"max_steps", &Options::max_steps},
          {"optim", &Options::optim, parse_optim},
          {"adam_beta1", &Options::adam_beta1},
          {"adam_beta2", &Options::adam_beta2},
          {"adam_epsilon", &Options::adam_epsilon},
          {"momentum", &Options::momentum},
          {"weight_decay", &Options::weight_decay},
          {"max_grad_norm", &Options::max_grad_norm},
          {"label_smoothing_factor", &Options::label_smoothing_factor},
          {"similarity_scale", &Options::similarity_scale},
          {"dropout", &Options::dropout},
          {"freeze", &Options::freeze},
          {"lora", &Options::lora},
          {"gradient_checkpointing", &Options::gradient_checkpointing},
          {"seed", &Options::seed},
          {"ranks", &Options::ranks}};
}

void bind_starting_model(nb::module_& module) {
  const std::string signature = model_keywords().signature(
      "starting_model",
      "name: str | os.PathLike[str], task: str, labels: collections.abc.Sequence[str] = [], tokenizer: str = ''",
      "Model");
  module.def(
      "starting_model",
      [](const std::filesystem::path& name, std::string_view task, std::vector<std::string> labels,
         std::string tokenizer, const nb::kwargs& given) {
        const StartOptions start{parse_task(task), std::move(labels), std::move(tokenizer)};
        const ModelOptions options = with_logging(model_keywords().read(given));
        return released([&] { return starting_model(name, start, options); });
      },
      "name"_a, "task"_a, "labels"_a = nb::list(), "tokenizer"_a = "", "options"_a, nb::sig(signature.c_str()),
      "Loads a checkpoint with the head that the task needs, or starts a definition from scratch.");
}

void bind_collator(nb::module_& module) {
  bind_struct<TrainingExample>(module, "TrainingExample", "An input, and what its task should make of it.",
                               {{"input", &TrainingExample::input},
                                {"target", &TrainingExample::target},
                                {"negatives", &TrainingExample::negatives},
                                {"label", &TrainingExample::label},
                                {"score", &TrainingExample::score},
                                {"words", &TrainingExample::words},
                                {"labels", &TrainingExample::labels}});
  const Keywords<CollatorOptions> keywords{{"max_length", &CollatorOptions::max_length},
                                           {"max_target_length", &CollatorOptions::max_target_length},
                                           {"mlm_probability", &CollatorOptions::mlm_probability}};
  nb::class_<Collator>(module, "Collator", "Makes a batch of examples. Many threads may call it.")
      .def(
          "__init__",
          [keywords](Collator* self, const Model& model, std::string_view task, const nb::kwargs& given) {
            const CollatorOptions options = keywords.read(given);
            released([&] { new (self) Collator(model, parse_task(task), options); });
          },
          "model"_a, "task"_a, "options"_a,
          nb::sig(keywords.signature("__init__", "self, model: Model, task: str", "None").c_str()))
      .def(
          "__call__",
          [](const Collator& self, const std::vector<TrainingExample>& examples, uint64_t seed) {
            return self(examples, seed);
          },
          "examples"_a, "seed"_a = 0, releases());
}

void bind_trainer(nb::module_& module) {
  using Self = GuardedTrainer;
  const Keywords<TrainOptions> keywords = training_keywords();
  nb::class_<Self>(module, "Trainer", "Trains a model in place. The options and the maths are transformers'.")
      .def(
          "__init__",
          [keywords](Self* self, const Model& model, const nb::kwargs& given) {
            new (self) Self(model, keywords.read(given));
          },
          "model"_a, "options"_a, nb::sig(keywords.signature("__init__", "self, model: Model", "None").c_str()))
      .def(
          "step",
          [](Self& self, nb::handle given) {
            return self([batches = one_or_more(given)](Trainer& trainer) { return trainer.step(batches); });
          },
          "batches"_a, nb::sig("def step(self, batches: Batch | collections.abc.Iterable[Batch]) -> float"),
          "One update, from one batch or several. Returns the loss before it.")
      .def(
          "queue", [](Self& self, nb::handle given) { self.queue(one_or_more(given)); }, "batches"_a,
          nb::sig("def queue(self, batches: Batch | collections.abc.Iterable[Batch]) -> None"),
          "As `step`, without waiting.")
      .def("collect", guarded<&Trainer::collect>, "Waits for the oldest queued step.")
      .def(
          "forward", [](Self& self, const Batch& batch) { return lend(self(&Trainer::forward, batch)); }, "batch"_a,
          nb::sig("def forward(self, batch: Batch) -> dict[str, typing.Any]"))
      .def(
          "backward", [](Self& self) { self([](Trainer& trainer) { trainer.backward(); }); },
          "Adds the gradients of the loss of the last `forward`.")
      .def(
          "backward",
          [](Self& self, const std::string& output, nb::handle array) {
            self([&, gradient = read<Tensor>("gradient", array)](Trainer& trainer) {
              trainer.backward(output, gradient);
            });
          },
          "output"_a, "gradient"_a, "The same from the caller's gradient of one of its outputs.")
      .def("update", guarded<&Trainer::update>, "Applies the gradients that were added, and clears them.")
      .def("evaluate", guarded<&Trainer::evaluate, const Batch&>, "batch"_a)
      .def(
          "parameters", [](Self& self) { return lend(self(&Trainer::parameters)); },
          nb::sig("def parameters(self) -> dict[str, numpy.typing.NDArray[numpy.float32]]"))
      .def(
          "gradients", [](Self& self) { return lend(self(&Trainer::gradients)); },
          nb::sig("def gradients(self) -> dict[str, numpy.typing.NDArray[numpy.float32]]"))
      .def("memory", guarded<&Trainer::memory>)
      .def("save_state", guarded<&Trainer::save_state, const std::filesystem::path&, bool>, "file"_a, nb::kw_only(),
           "overwrite"_a = false)
      .def("load_state", guarded<&Trainer::load_state, const std::filesystem::path&>, "file"_a)
      .def_prop_ro("steps", guarded<&Trainer::steps>)
      .def_prop_ro("queued", guarded<&Trainer::queued>);
}

}  // namespace

void bind_training(nb::module_& module) {
  module.attr("ignored_label") = ignored_label;
  bind_struct<LoraOptions>(module, "LoraOptions", "Low-rank adaptation, with PEFT's names.",
                           {{"r", &LoraOptions::r},
                            {"lora_alpha", &LoraOptions::lora_alpha},
                            {"lora_dropout", &LoraOptions::lora_dropout},
                            {"target_modules", &LoraOptions::target_modules}});
  nb::class_<Ranks>(module, "Ranks", "The processes that work on one job.")
      .def_static("launched", &Ranks::launched, releases(), "Those of `mpirun` or `srun`, or None for a lone process.")
      .def_prop_ro("rank", &Ranks::rank)
      .def_prop_ro("size", &Ranks::size)
      .def_prop_ro("local_rank", [](const Ranks& self) { return self.place().local_rank; });
  bind_starting_model(module);
  bind_collator(module);
  bind_trainer(module);
}

}  // namespace weft::python
