const auto model = weft::Model::load("google-t5/t5-small");
