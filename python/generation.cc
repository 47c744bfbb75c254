// `generate` and `score`, and a generation as an iterator.
#include <nanobind/stl/unique_ptr.h>

#include <condition_variable>
#include <deque>
#include <thread>

#include "weft/python/bindings.h"

namespace weft::python {
namespace {

using namespace nb::literals;

void set_early_stopping(GenerateOptions& options, nb::handle value) {
  const bool is_flag = nb::isinstance<nb::bool_>(value);
  options.early_stopping =
      parse_early_stopping(is_flag ? fmt::to_string(nb::cast<bool>(value)) : Value<std::string>::read(value));
}

// transformers takes one id too.
void set_eos(GenerateOptions& options, nb::handle value) {
  options.eos_token_id =
      Value<std::vector<int32_t>>::read(nb::isinstance<nb::int_>(value) ? nb::make_tuple(value) : value);
}

Keywords<GenerateOptions> search_keywords() {
  using Options = GenerateOptions;
  return {{"max_new_tokens", &Options::max_new_tokens},
          {"min_new_tokens", &Options::min_new_tokens},
          {"max_length", &Options::max_length},
          {"min_length", &Options::min_length},
          {"num_beams", &Options::num_beams},
          {"length_penalty", &Options::length_penalty},
          {"early_stopping", "bool | typing.Literal['never']", set_early_stopping},
          {"num_return_sequences", &Options::num_return_sequences},
          {"num_beam_groups", &Options::num_beam_groups},
          {"diversity_penalty", &Options::diversity_penalty},
          {"sibling_penalty", &Options::sibling_penalty},
          {"do_sample", &Options::do_sample},
          {"temperature", &Options::temperature},
          {"top_k", &Options::top_k},
          {"top_p", &Options::top_p},
          {"min_p", &Options::min_p},
          {"seed", &Options::seed},
          {"repetition_penalty", &Options::repetition_penalty},
          {"no_repeat_ngram_size", &Options::no_repeat_ngram_size},
          {"bad_words_ids", &Options::bad_words_ids},
          {"suppress_tokens", &Options::suppress_tokens},
          {"begin_suppress_tokens", &Options::begin_suppress_tokens},
          {"renormalize_logits", &Options::renormalize_logits},
          {"bos_token_id", &Options::bos_token_id},
          {"eos_token_id", "int | collections.abc.Iterable[int]", set_eos},
          {"decoder_start_token_id", &Options::decoder_start_token_id},
          {"forced_bos_token_id", &Options::forced_bos_token_id},
          {"forced_eos_token_id", &Options::forced_eos_token_id},
          {"stop_strings", &Options::stop_strings},
          {"rules", &Options::rules, parse_search_rules},
          {"max_len_a", &Options::max_len_a},
          {"max_len_b", &Options::max_len_b},
          {"unkpen", &Options::unkpen},
          {"unk_token_id", &Options::unk_token_id},
          {"pad_token_id", &Options::pad_token_id},
          {"truncate", &Options::truncate},
          {"skip_special_tokens", &Options::skip_special_tokens}};
}

/// Generates on a thread of its own, and keeps the pieces until they are asked for. Dropping it cancels the rest.
class Stream {
 public:
  Stream(Model model, Prompts prompts, GenerateOptions options)
      : thread_(&Stream::run, this, std::move(model), std::move(prompts), std::move(options)) {}
  ~Stream() {
    const nb::gil_scoped_release released;
    close();
    thread_.join();
  }

  StreamPiece next() {
    const Released scope;
    std::unique_lock lock = wait_until([&] { return over_ || !pieces_.empty(); });
    if (pieces_.empty()) {
      if (failure_) std::rethrow_exception(failure_);
      for (size_t i = 0; i < results_.size(); ++i)
        require(results_[i].error.empty(), "prompt {}: {}", i, results_[i].error);
      throw nb::stop_iteration();
    }
    StreamPiece piece = std::move(pieces_.front());
    pieces_.pop_front();
    return piece;
  }

  std::vector<Generation> results() {
    const Released scope;
    const std::unique_lock lock = wait_until([&] { return over_; });
    if (failure_) std::rethrow_exception(failure_);
    return results_;
  }

  void close() { stop_.request_stop(); }

 private:
  void run(const Model& model, const Prompts& prompts, GenerateOptions options) {
    options.cancel = stop_.get_token();
    options.on_piece = [this](const StreamPiece& piece) { publish([&] { pieces_.push_back(piece); }); };
    try {
      results_ = model.generate(prompts, options);
    } catch (...) {
      failure_ = std::current_exception();
    }
    publish([&] { over_ = true; });
  }

  void publish(const std::function<void()>& change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_all();
  }

  std::unique_lock<std::mutex> wait_until(const std::function<bool()>& ready) {
    for (;; check_interruption()) {
      std::unique_lock lock(mutex_);
      if (changed_.wait_for(lock, interrupt_period, ready)) return lock;
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<StreamPiece> pieces_;
  bool over_ = false;  // From then on, the next two may be read.
  std::vector<Generation> results_;
  std::exception_ptr failure_;
  std::stop_source stop_;
  std::thread thread_;
};

}  // namespace

void bind_generation(nb::module_& module, nb::class_<Model>& model) {
  Keywords<GenerateOptions> keywords = search_keywords();
  keywords.push_back(callback("on_piece", &GenerateOptions::on_piece, "StreamPiece"));
  keywords.emplace_back("cancel", &GenerateOptions::cancel);
  def_task<Prompt>(model, "generate", "prompts", "list[Generation]",
                   "Continues, translates or summarizes. The options are transformers'.", keywords, &Model::generate);
  def_task<Prompt, ScoreOptions>(
      model, "score", "prompts", "list[Score]", "The log-probability of each text, or of its target.",
      {{"window", &ScoreOptions::window}, {"stride", &ScoreOptions::stride}, {"truncate", &ScoreOptions::truncate}},
      &Model::score);

  nb::class_<Stream>(module, "Stream",
                     "The pieces of a generation, as they come. It raises at its end if a prompt failed.")
      .def(
          "__iter__", [](Stream& self) { return &self; }, nb::rv_policy::none)
      .def("__next__", &Stream::next)
      .def("results", &Stream::results, "Waits for the end, and gives what `generate` would.")
      .def("close", &Stream::close, releases(), "Cancels the rest, as dropping the stream does.");
  def_task<Prompt>(model, "stream", "prompts", "Stream", "As `generate`, but it returns at once.", search_keywords(),
                   [](const Model& self, const Prompts& prompts, const GenerateOptions& options) {
                     return std::make_unique<Stream>(self, prompts, options);
                   });
}

}  // namespace weft::python
