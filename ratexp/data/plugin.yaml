components:
  ratexp.data.mnist.mnist: &downloaded
    ignored: [root, mirror, timeout]
  ratexp.data.mnist.fashion_mnist: *downloaded
  ratexp.data.synthetic.hierarchy:
    quick_up_to: {samples: 60000, bits: 256}
  ratexp.data.gaussian.gaussian_decisions:
    quick_up_to: {samples: 60000, features: 64}

text_keys: [data.path, data.root]
