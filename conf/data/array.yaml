# Your own NumPy file, .npy or .npz, with a row or a picture for each sample. See docs/data.md.
_target_: ratexp.data.array.array
path: null  # the file
key: null  # the name of the samples in a .npz; null finds x, data, images and the like
labels: null  # the name of the labels there, or a .npy file of them; null finds y, labels or target; false for none
scale: null  # values are divided by this, and must then lie in [0, 1]; null is 1, or 255 for pictures of bytes
threshold: null  # in place of scaling, a value above this is 1 and any other is 0
test_share: 0.2  # share of the samples that is held out, unless the file has train and test arrays
seed: 0  # chooses the held-out samples
