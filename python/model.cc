// Loading a Model, its inputs, and its tasks other than generation.
#include <nanobind/stl/shared_ptr.h>

#include "weft/graph/profile.h"
#include "weft/python/bindings.h"
#include "weft/tasks/choices.h"
#include "weft/tasks/training/batch_inputs.h"

namespace weft::python {
namespace {

using namespace nb::literals;

ModelOutput parse_output(std::string_view name) {
  return parse_spelling<ModelOutput>("output", name, Spellings<2>{"hidden_states", "logits"});
}

const char* name_of(LogLevel level) { return std::array{"debug", "info", "warning"}[static_cast<int>(level)]; }

/// The library does not expect its log to throw.
LogCallback log_to(std::function<void(const char*, nb::str)> callable) {
  return [callable = std::move(callable)](LogLevel level, std::string_view message) {
    const nb::gil_scoped_acquire acquired;
    try {
      if (acquired) callable(name_of(level), to_str(message));
    } catch (nb::python_error& error) {
      if (error.matches(PyExc_KeyboardInterrupt))
        PyErr_SetInterrupt();
      else
        error.discard_as_unraisable("Weft's log");
    }
  };
}

void set_log(ModelOptions& options, nb::handle callable) {
  options.log = log_to(cast_or_refuse<std::function<void(const char*, nb::str)>>(callable, "a callable"));
}

void set_profile(ModelOptions& options, nb::handle profile) {
  options.profile = cast_or_refuse<std::shared_ptr<Profile>>(profile, "Profile");
}

// The library reads the values as YAML, of which JSON is a part, but for its escaped surrogate pairs.
void set_config(ModelOptions& options, nb::handle config) {
  const nb::object dumps = nb::module_::import_("json").attr("dumps");
  for (const auto [key, value] : cast_or_refuse<nb::dict>(config, "a dict"))
    options.config[Value<std::string>::read(key)] = nb::cast<std::string>(dumps(value, "ensure_ascii"_a = false));
}

void set_stream(ModelOptions& options, nb::handle address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how Python's libraries pass a stream.
  options.stream = reinterpret_cast<cuda::Stream>(Value<uintptr_t>::read(address));
  require(options.stream, "CUDA's default stream cannot be captured as a graph; make a stream, or leave it out");
}

void set_image(Input& input, nb::handle value) {
  if (!is_array(value)) {
    input.image = Value<std::filesystem::path>::read(value);
    return;
  }
  const Tensor pixels = borrow(value);
  if (pixels.dtype != DType::u8 || pixels.shape.rank() != 3 || pixels.shape[2] != 3)
    throw nb::type_error("expected uint8 pixels of shape [height, width, 3]");
  Image image = blank_image(pixels.shape[1], pixels.shape[0]);
  convert(pixels.to(Device::cpu()), view_of(image.pixels, pixels.shape));
  input.image = std::move(image);
}

void set_subgraph(Batch& batch, nb::handle value) { batch.subgraph = Value<Sample>::read(value).subgraph; }

void def_loading(nb::class_<Model>& model) {
  model.def_static(
      "load",
      [](const std::filesystem::path& name, const nb::kwargs& given) {
        const ModelOptions options = with_logging(model_keywords().read(given));
        return released([&] { return Model::load(name, options); });
      },
      "name"_a, "options"_a,
      nb::sig(model_keywords().signature("load", "name: str | os.PathLike[str]", "Model").c_str()),
      "Opens a hub id, a checkpoint folder, a `.pt` file, an engine, or `A:B` for an ensemble.");
  model.def(
      "save",
      [](const Model& self, const std::filesystem::path& folder, bool overwrite, bool merge_adapters) {
        self.save(folder, {overwrite, merge_adapters});
      },
      "folder"_a, nb::kw_only(), "overwrite"_a = false, "merge_adapters"_a = false, releases(),
      "Writes a folder, whole or not at all, that `load` reads.");
}

void def_encoding(nb::class_<Model>& model) {
  const Keywords<EmbedOptions> embedding{{"pooling", &EmbedOptions::pooling, parse_pooling},
                                         {"normalize", &EmbedOptions::normalize},
                                         {"prompt", &EmbedOptions::prompt},
                                         {"prompt_name", &EmbedOptions::prompt_name},
                                         {"max_length", &EmbedOptions::max_length},
                                         {"cancel", &EmbedOptions::cancel}};
  def_task<Input>(model, "embed", "inputs", "numpy.typing.NDArray[numpy.float32]",
                  "A row for each input. It raises if any input fails.", embedding, &Model::embed);
  def_task<Input>(model, "embed_each", "inputs", "list[Embedding]", "As `embed`, but an input fails alone.", embedding,
                  &Model::embed_each);

  def_task<Input, ClassifyOptions>(model, "classify", "inputs", "list[Classification]",
                                   "Labels of texts, pairs, tokens or images.",
                                   {{"function_to_apply", &ClassifyOptions::function_to_apply, parse_score_function},
                                    {"top_k", &ClassifyOptions::top_k},
                                    {"group_entities", &ClassifyOptions::group_entities},
                                    {"truncate", &ClassifyOptions::truncate},
                                    {"max_length", &ClassifyOptions::max_length},
                                    {"cancel", &ClassifyOptions::cancel}},
                                   &Model::classify);

  const Keywords<RerankOptions> reranking{
      {"function_to_apply", &RerankOptions::function_to_apply, parse_score_function},
      {"max_length", &RerankOptions::max_length},
      {"cancel", &RerankOptions::cancel}};
  const std::string positional = "self, query: str, texts: " + Value<std::vector<Input>>::type();
  model.def(
      "rerank",
      [reranking](const Model& self, const std::string& query, nb::handle texts, const nb::kwargs& given) {
        const Inputs inputs = read<std::vector<Input>>("texts", texts);
        const RerankOptions options = reranking.read(given);
        return released([&] { return self.rerank(query, inputs, options); });
      },
      "query"_a, "texts"_a, "options"_a, nb::sig(reranking.signature("rerank", positional, "list[Relevance]").c_str()),
      "How well each text answers the query, by a cross-encoder.");
}

void def_tensors(nb::class_<Model>& model) {
  model.def(
      "forward",
      [](const Model& self, const nb::kwargs& given) {
        Tensors inputs;
        for (const auto [key, array] : given) {
          const auto name = nb::cast<std::string>(key);
          inputs[name] = read<Tensor>(name, array);
        }
        return lend(released([&] { return self.forward(inputs); }));
      },
      nb::sig("def forward(self, **inputs: typing.Any) -> dict[str, typing.Any]"),
      "Arrays in and arrays out, with transformers' names and padded shapes, or with an engine's.");
  model.def(
      "launch",
      [](const Model& self, const Batch& batch, std::string_view output, nb::handle into) {
        const Context& context = self.context();
        const cuda::Stream stream = released([&] { return context.device().is_cuda() ? context.stream() : nullptr; });
        const Tensor target = borrow(into, Access::write, stream);
        released([&] { self.launch(inputs_of(batch), parse_output(output), target); });
      },
      "batch"_a, "output"_a, "into"_a,
      "Queues a batch, and a copy of its `hidden_states` or `logits` to an array on the model's device. Keep that "
      "array and the batch until `wait`.");
  model.def(
      "output_shape",
      [](const Model& self, const Batch& batch, std::string_view output) -> std::vector<int64_t> {
        return self.output_shape(inputs_of(batch), parse_output(output));
      },
      "batch"_a, "output"_a, releases());
  model.def("wait", &Model::wait, releases());
}

void def_descriptions(nb::class_<Model>& model) {
  model.def("tokenize", &Model::tokenize, "text"_a, releases())
      .def(
          "decode",
          [](const Model& self, nb::handle given, bool skip_special_tokens) {
            const auto ids = read<std::vector<int32_t>>("ids", given);
            return released([&] { return self.tokenizer().decode(ids, skip_special_tokens); });
          },
          "ids"_a, nb::kw_only(), "skip_special_tokens"_a = true)
      .def(
          "parameters",
          [](const Model& self) { return lend(released([&] { return self.parameters(); }), Access::read); },
          nb::sig("def parameters(self) -> dict[str, typing.Any]"), "Read-only views, by name.")
      .def("memory", &Model::memory, releases())
      .def_prop_ro("facts", [](const Model& self) { return released([&] { return self.facts(); }); })
      .def_prop_ro("device", [](const Model& self) { return to_string(self.context().device()); })
      .def_prop_ro("dtype", [](const Model& self) { return to_string(self.dtype()); });
}

}  // namespace

const Keywords<ModelOptions>& model_keywords() {
  using Options = ModelOptions;
  static const Keywords<Options> keywords{{"device", &Options::device},
                                          {"dtype", &Options::dtype, parse_dtype},
                                          {"threads", &Options::threads},
                                          {"quantize", &Options::quantize, parse_quantization},
                                          {"definition", &Options::definition},
                                          {"architecture", &Options::architecture},
                                          {"config", "dict[str, typing.Any]", set_config},
                                          {"base_model", &Options::base_model},
                                          {"random_weights", &Options::random_weights},
                                          {"seed", &Options::seed},
                                          {"dictionaries", &Options::dictionaries},
                                          {"revision", &Options::revision},
                                          {"local_files_only", &Options::local_files_only},
                                          {"refresh", &Options::refresh},
                                          {"follow_links", &Options::follow_links},
                                          {"memory_limit", &Options::memory_limit},
                                          {"batch_tokens", &Options::batch_tokens},
                                          {"stream", "int", set_stream},
                                          {"profile", "Profile", set_profile},
                                          {"log", "collections.abc.Callable[[str, str], object]", set_log},
                                          callback("progress", &Options::progress, "str, int, int")};
  return keywords;
}

ModelOptions with_logging(ModelOptions options) {
  if (!options.log)
    options.log = log_to([](const char* level, const nb::str& message) {
      nb::module_::import_("logging").attr("getLogger")("weft").attr(level)(message);
    });
  return options;
}

void bind_inputs(nb::module_& module) {
  nb::class_<std::stop_source>(module, "StopSource", "As `cancel`, it lets another thread end a call.")
      .def(nb::init<>())
      .def(
          "request_stop", [](std::stop_source& self) { self.request_stop(); }, releases());
  bind_struct<Input>(module, "Input", "A text, a pair of texts, token ids, an image, or rows of features.",
                     {{"text", &Input::text},
                      {"text_pair", &Input::text_pair},
                      {"ids", &Input::ids},
                      {"type_ids", &Input::type_ids},
                      {"image", "str | os.PathLike[str] | numpy.typing.NDArray[numpy.uint8]", set_image},
                      {"features", &Input::features}});
  bind_struct<Prompt>(module, "Prompt", "A text to continue, translate or score.",
                      {{"text", &Prompt::text},
                       {"ids", &Prompt::ids},
                       {"target", &Prompt::target},
                       {"target_ids", &Prompt::target_ids}});
  bind_struct<Batch>(module, "Batch", "Sequences that lie end to end, or else images, with their labels.",
                     {{"ids", &Batch::ids},
                      {"lengths", &Batch::lengths},
                      {"type_ids", &Batch::type_ids},
                      {"target_ids", &Batch::target_ids},
                      {"target_lengths", &Batch::target_lengths},
                      {"pixels", &Batch::pixels},
                      {"features", &Batch::features},
                      {"subgraph", "Subgraph", set_subgraph},
                      {"labels", &Batch::labels},
                      {"scores", &Batch::scores},
                      {"group", &Batch::group}})
      .def_ro("ids", &Batch::ids)
      .def_ro("lengths", &Batch::lengths)
      .def_ro("labels", &Batch::labels)
      .def_ro("truncated", &Batch::truncated, "How many of its examples a Collator cut.");
  bind_struct<DictionaryOptions>(module, "DictionaryOptions", "The text side of a fairseq or OpenNMT-py checkpoint.",
                                 {{"data", &DictionaryOptions::data},
                                  {"source_lang", &DictionaryOptions::source_lang},
                                  {"target_lang", &DictionaryOptions::target_lang},
                                  {"bpe", &DictionaryOptions::bpe},
                                  {"bpe_codes", &DictionaryOptions::bpe_codes},
                                  {"sentencepiece_model", &DictionaryOptions::sentencepiece_model},
                                  {"target_subword_model", &DictionaryOptions::target_subword_model}});
}

nb::class_<Model> bind_model(nb::module_& module) {
  nb::class_<Model> model(module, "Model", "Any number of threads may call it, and their requests share batches.");
  def_loading(model);
  def_encoding(model);
  def_tensors(model);
  def_descriptions(model);
  return model;
}

}  // namespace weft::python
