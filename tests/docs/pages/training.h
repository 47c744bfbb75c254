const std::vector<std::string> texts{"The cat sat.", "On the mat."};
