components:
  ratexp.data.mnist.mnist: &downloaded
    ignored: [root, mirror, timeout]
  ratexp.data.mnist.fashion_mnist: *downloaded

text_keys: [data.path, data.root]
