// LoRA adapters in the folder format of the PEFT library.
#pragma once

#include <functional>

#include "weft/models/adapters.h"
#include "weft/models/network.h"

namespace weft {

inline constexpr const char* adapter_config_file = "adapter_config.json";

/// The model that an adapter was trained on.
struct AdapterBase {
  std::string name;
  std::string revision = "main";
};

/// What learns, and is saved, beside a frozen base: the adapters, a classifier, and whatever else the base lacks.
std::set<std::string> adapter_parameters(const Network& network);

/// The linear layers that can have an adapter, sorted: those whose weight is the base's, and no other layer's.
std::vector<std::string> adaptable_layers(const Network& network);

AdapterBase read_adapter_base(const Repository& adapter);

/// The base that `load_base` makes, with the adapter's head and adapters.
Network read_adapter(const Repository& adapter, NetworkOptions options,
                     const std::function<Network(const NetworkOptions&)>& load_base);

/// `weights` has the values of the network's parameters.
void write_adapter(const std::filesystem::path& folder, const Network& network, const Tensors& weights,
                   const AdapterBase& base);

}  // namespace weft
