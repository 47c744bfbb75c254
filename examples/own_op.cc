// Adds an op that Weft lacks, with a kernel, a gradient and a place in engine files.
#include <weft/weft.h>

#include <cmath>
#include <iostream>

/// `log(1 + exp(beta x)) / beta`
struct Softplus : weft::Op {
  explicit Softplus(float beta) : beta(beta) {}

  std::string name() const override { return "softplus(" + std::to_string(beta) + ")"; }

  std::vector<weft::Type> infer(std::span<const weft::Variable> inputs) const override { return {inputs[0].type()}; }

  /// A gradient is made of ops, which may be Weft's or more of your own.
  std::vector<weft::Variable> gradient(const weft::Backward& backward) const override {
    return {backward.gradients[0] * weft::activate(weft::scale(backward.inputs[0], beta), weft::Activation::sigmoid)};
  }

  /// It is called once for each size. A kernel for the GPU would be launched on `operands.context.stream()`.
  weft::Kernel bind(const weft::Operands& bound) const override {
    if (bound.context.device().is_cuda()) throw weft::Error("softplus: it has a kernel only for the CPU");
    return {[this](const weft::Operands& operands) {
      const std::span<float> x = operands.inputs[0].span<float>(), y = operands.outputs[0].span<float>();
      operands.context.pool().for_ranges(std::ssize(x), 4096, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          y[i] = std::max(x[i], 0.0f) + std::log1p(std::exp(-beta * std::abs(x[i]))) / beta;
      });
    }};
  }

  float beta;
};

weft::Variable softplus(weft::Variable x, float beta) {
  if (x.dtype() != weft::f32 || !(beta > 0)) throw weft::Error("softplus: it needs f32 and a positive beta");
  return x.graph().add<Softplus>({x}, beta);
}

const weft::StoredOp& stored_softplus = weft::StoredOp::define<Softplus>(
    "example.softplus",
    [](const Softplus& op) {
      return weft::Attributes{{"beta", op.beta}};
    },
    [](const weft::StoredNode& node) { return softplus(node[0], node.get<float>("beta")); });

int main(int count, char** arguments) try {
  weft::Graph graph;
  graph.output("y", softplus(graph.input("x", weft::f32, {weft::symbol("count")}), 2));
  const std::string path = count > 1 ? arguments[1] : "softplus.weft";
  weft::save_engine(path, graph);

  weft::Engine engine(path);
  const weft::Variable x = engine.graph.variables(weft::Role::input)[0], y = engine.graph.outputs()[0].variable;
  engine.graph.output("slope", weft::gradients(weft::sum(y), {x})[0]);
  weft::Program program = weft::compile(engine.graph, weft::Context("cpu"), engine.weights);
  const auto outputs = program.run({{"x", weft::Tensor::from(std::vector<float>{0, 10})}});
  for (const char* name : {"y", "slope"})
    for (const float value : outputs.at(name).values<float>()) std::cout << value << '\n';  // 0.346574, 10, 0.5, 1
} catch (const weft::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
