terms:
  principal component:
    meaning: One of the directions in which a layer's outputs vary most. Their signs make a coarser state.

options:
  model.network: namely {}
  data=inputs: pictures, texts or numbers as they are
  model=probe: a pretrained network, which is only read

analyses:
  probe:
    heading: Which parts of the network were read?
    about: The network was not trained here. The signs of these submodules' outputs are its layers' states.

tables:
  probed:
    open: true
    heading: The submodule behind each layer
    columns:
      submodule: Its name in the network.
      units: The number of its outputs, after pooling.
      signs_of: Whether a state is the signs of those units, or of their principal components.
  components:
    heading: The result for other numbers of components
    like: [layers, pairs]
    columns:
      components: The number k of principal components whose signs make a state.
