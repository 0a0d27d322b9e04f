npuward_layer(systemd FOLDERS . LINKS PkgConfig::systemd spdlog::spdlog)
