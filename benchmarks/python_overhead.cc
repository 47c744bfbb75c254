// The C++ side of python_overhead.py: prints the median microseconds of each of its calls.
#include <weft/weft.h>

#include <algorithm>
#include <chrono>
#include <iostream>

namespace {

void print_time(const std::function<void()>& call) {
  std::vector<double> times(2000);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    call();
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  std::cout << times[times.size() / 2] << '\n';
}

}  // namespace

int main(int, char** arguments) {
  const auto load = [folder = std::string(arguments[1])](const char* name) {
    return weft::Model::load(folder + '/' + name, {.device = "cpu", .threads = 1});
  };
  const weft::Model bert = load("bert"), classifier = load("classifier"), gpt = load("gpt2");
  const weft::Tensor ids = weft::Tensor::from(std::vector<int64_t>{2, 9, 3}, {1, 3});
  weft::Trainer trainer(load("classifier"));
  const weft::Batch batch{.ids = {2, 9, 3}, .lengths = {3}, .labels = {1}};

  print_time([&] { bert.embed({"the cat"}); });
  print_time([&] { classifier.classify({"the cat"}, {.top_k = 1}); });
  print_time([&] { gpt.generate({"the cat"}, {.max_new_tokens = 1, .temperature = 0.7f, .top_k = 5, .seed = 1}); });
  print_time([&] { bert.forward({{"input_ids", ids}}); });
  print_time([&] { trainer.step(batch); });
}
