npuward_layer(daemon FOLDERS io wire agent controller
              LINKS npuward_recovery spdlog::spdlog PkgConfig::zmq ${SQLITECPP_LIBRARY} SQLite::SQLite3 Threads::Threads)
