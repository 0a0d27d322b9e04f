npuward_layer(config FOLDERS . LINKS Boost::headers fmt::fmt nlohmann_json::nlohmann_json tl::expected yaml-cpp)
