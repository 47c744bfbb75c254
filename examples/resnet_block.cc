// Builds the ResNet block of a diffusion model for images of any size, saves it as an engine, and runs that file.
#include <weft/weft.h>

#include <iostream>
#include <random>

class Convolution : public weft::Layer {
 public:
  Convolution(std::string name, int64_t filters, int64_t side)
      : Layer(std::move(name)), filters_(filters), side_(side) {}

 private:
  weft::Variable forward(weft::Variable x) const override {
    weft::Graph& graph = x.graph();
    return weft::conv2d(x, graph.parameter("weight", x.dtype(), {filters_, x.shape()[1].size, side_, side_}),
                        graph.parameter("bias", x.dtype(), {filters_}), {.padding = side_ / 2});
  }

  int64_t filters_, side_;
};

/// `compile` makes one kernel of the norm and the SiLU.
class NormAndSilu : public weft::Layer {
 public:
  using Layer::Layer;

 private:
  weft::Variable forward(weft::Variable x) const override {
    const auto per_channel = [&](const char* name) {
      return x.graph().parameter(name, weft::f32, {x.shape()[1].size});
    };
    return weft::silu(weft::group_norm(x, 32, per_channel("weight"), per_channel("bias")));
  }
};

/// The parameters have the names of diffusers' ResnetBlock2D. `time` embeds each sample's step.
weft::Variable resnet_block(weft::Variable x, weft::Variable time, int64_t channels) {
  weft::Graph& graph = x.graph();
  const weft::Variable shift =
      weft::linear(weft::silu(time), graph.parameter("time_emb_proj.weight", x.dtype(), {channels, time.width()}),
                   graph.parameter("time_emb_proj.bias", x.dtype(), {channels}));
  weft::Variable h = Convolution("conv1", channels, 3)(NormAndSilu("norm1")(x));
  h = h + weft::reshape(shift, {-1, channels, 1, 1});
  h = Convolution("conv2", channels, 3)(NormAndSilu("norm2")(h));
  return h + (x.shape()[1] == channels ? x : Convolution("conv_shortcut", channels, 1)(x));
}

weft::Tensor noise(const weft::Shape& shape, float deviation, std::mt19937& generator) {
  weft::Tensor tensor(weft::f32, shape);
  for (float& value : tensor.span<float>()) value = std::normal_distribution<float>(0, deviation)(generator);
  return tensor;
}

int main(int count, char** arguments) try {
  weft::Graph graph;
  const weft::Dim batch = weft::symbol("batch");
  const weft::Variable x = graph.input("x", weft::f16, {batch, 64, weft::symbol("height"), weft::symbol("width")});
  graph.output("y", resnet_block(x, graph.input("time", weft::f16, {batch, 256}), 128));

  // A trained block would take weft::read_safetensors("block.safetensors").
  std::mt19937 generator;
  weft::Weights weights;
  for (const weft::Variable parameter : graph.variables(weft::Role::parameter))
    weights.add(parameter.name(), noise(parameter.shape().resolve(), 0.05f, generator));
  const std::string path = count > 1 ? arguments[1] : "resnet_block.weft";
  weft::save_engine(path, graph, weights);

  const weft::Model model = weft::Model::load(path);
  for (const int64_t side : {16, 24}) {
    const weft::Tensors outputs =
        model.forward({{"x", noise({2, 64, side, side}, 1, generator)}, {"time", noise({2, 256}, 1, generator)}});
    std::cout << to_string(outputs.at("y").shape) << '\n';  // [2, 128, 16, 16], then [2, 128, 24, 24]
  }
} catch (const weft::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
