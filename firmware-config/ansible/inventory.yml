# An example inventory. Without `site` or `install_options`, an appliance keeps its current settings.
boxes:
  hosts:
    pickling-exit.example:
      site: ../examples/one-camera.toml
      install_options: [--camera-port, eth1]
    galvanizing-exit.example:
      site: ../examples/two-faces.toml
      install_options: [--camera-port, eth1=192.168.10.1/24, --camera-port, eth2=192.168.11.1/24]
