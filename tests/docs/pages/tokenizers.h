const std::vector<int32_t> prompt_ids{5, 6}, new_ids{7, 8};
