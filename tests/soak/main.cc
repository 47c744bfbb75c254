// The command line of the soak.
#include <CLI/CLI.hpp>
#include <iostream>

#include "tests/soak/soak.h"

int main(int argc, char** argv) try {
  weft::soak::Options options;
  CLI::App app(
      "Puts mixed requests to models from many threads. Fails unless memory levels off, and sampled results "
      "equal those of freshly loaded models.");
  app.option_defaults()->always_capture_default();
  app.add_option("MODEL", options.models, "Checkpoints of text, or definitions, which get random weights");
  app.add_option("--device", options.device, "auto, cpu, cuda[:N], or a list of replicas");
  app.add_option("--dtype", options.dtype, "f32, f16 or bf16; by default the model's choice");
  app.add_option("--requests", options.requests, "How many calls to make")->check(CLI::PositiveNumber);
  app.add_option("--samples", options.samples, "About how many of them to compare")->check(CLI::PositiveNumber);
  app.add_option("--period", options.period, "After how many their sizes repeat")->check(CLI::PositiveNumber);
  app.add_option("--seed", options.seed, "Fixes the requests, but not how they meet");
  app.add_option("--callers", options.callers, "Threads that make calls")->check(CLI::PositiveNumber);
  app.add_option("--threads", options.threads, "CPU threads of each model");
  CLI11_PARSE(app, argc, argv);
  weft::soak::run(options);
} catch (const std::exception& error) {
  std::cerr << "weft_soak: " << error.what() << '\n';
  return 1;
}
