// Prints a story while it is being generated.
#include <weft/weft.h>

#include <iostream>

int main() try {
  const auto model = weft::Model::load("openai-community/gpt2");
  const auto print = [](const weft::StreamPiece& piece) { std::cout << piece.text << std::flush; };
  const auto results = model.generate({"Once upon a time"}, {.max_new_tokens = 40, .top_p = 0.9f, .on_piece = print});
  std::cout << results[0].error << '\n';
} catch (const weft::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
