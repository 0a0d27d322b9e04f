npuward_layer(recovery FOLDERS . agent controller launcher LINKS npuward_health)
