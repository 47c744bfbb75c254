// Finds the text that is nearest in meaning to a question.
#include <weft/weft.h>

#include <iostream>
#include <numeric>

int main() try {
  const auto model = weft::Model::load("sentence-transformers/all-MiniLM-L6-v2");
  const std::vector<std::string> texts{"The loom weaves cloth.", "Paris lies on the Seine.", "Cats sleep all day."};
  const weft::Tensor vectors = model.embed(texts);
  const std::vector<float> question = model.embed({"How is fabric made?"}).values<float>();

  // The vectors have unit length, so their products are cosines.
  for (size_t i = 0; i < texts.size(); ++i) {
    const float* vector = vectors.span<float>().data() + i * question.size();
    std::cout << std::inner_product(question.begin(), question.end(), vector, 0.0f) << '\t' << texts[i] << '\n';
  }
} catch (const weft::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
