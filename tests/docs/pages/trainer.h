const auto start = weft::Tensor::from(std::vector<float>{0, 0}, {1, 2});
const auto xs = weft::Tensor::from(std::vector<float>{1, 2}, {1, 2}),
           ys = weft::Tensor::from(std::vector{3.0f}, {1, 1});
