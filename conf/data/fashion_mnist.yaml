# Pictures of clothes, 28 by 28 pixels: read from IDX files, or downloaded once.
_target_: ratexp.data.mnist.fashion_mnist
root: ${oc.env:RATEXP_DATA,null} # holds FashionMNIST/raw or the four files; null is the user's cache folder
samples: null # use only the first so many training images; null for all
threshold: 127 # a pixel above this is 1; null keeps grey levels, scaled to [0, 1]
mirror: null # download from this address in place of torchvision's mirrors
timeout: 20 # seconds of silence after which a download gives up
