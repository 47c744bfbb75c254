const auto model = weft::Model::load(std::getenv("DATA") + std::string("/tasks/gpt2"));
const std::vector<weft::Batch> own_batches{{.ids = {2, 9}, .lengths = {2}, .labels = {9, 3}}};
