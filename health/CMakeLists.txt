npuward_layer(health FOLDERS . LINKS npuward_config)
