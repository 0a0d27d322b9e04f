npuward_layer(recovery FOLDERS . agent controller kube launcher LINKS npuward_health)
