const std::string tiny = std::getenv("DATA") + std::string("/tasks/");
const auto vit = weft::Model::load(tiny + "vit");
const auto classifier = weft::Model::load("distilbert/distilbert-base-uncased-finetuned-sst-2-english");
const auto weight = weft::Tensor::from(std::vector<float>(8 * 64), {8, 64}), tensor = weight;
