// Builds a network op by op, with a layer of its own, and runs it on a batch of any size.
#include <weft/weft.h>

#include <iostream>

class Dense : public weft::Layer {
 public:
  Dense(std::string name, int64_t size) : Layer(std::move(name)), size_(size) {}

 private:
  weft::Variable forward(weft::Variable x) const override {
    return weft::relu(weft::linear(x, x.graph().parameter("weight", x.dtype(), {size_, x.width()})));
  }

  int64_t size_;
};

int main() try {
  weft::Graph graph;
  const weft::Variable x = graph.input("x", weft::f32, {weft::symbol("rows"), 2});
  graph.output("y", Dense("dense", 2)(x));

  weft::Weights weights;
  weights.add("dense.weight", weft::Tensor::from(std::vector<float>{1, 1, 1, -1}, {2, 2}));
  weft::Program program = weft::compile(graph, weft::Context("auto"), weights);
  const auto outputs = program.run({{"x", weft::Tensor::from(std::vector<float>{1, 2, 4, 3}, {2, 2})}});
  for (const float value : outputs.at("y").values<float>()) std::cout << value << '\n';  // 3, 0, 7, 1
} catch (const weft::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
