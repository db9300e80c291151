# Your own folder of pictures, with a subfolder for each class or none. See docs/data.md.
_target_: ratexp.data.images.images
path: null  # the folder
size: null  # a side, or [height,width]; null keeps a shared size of up to 4,096 pixels, and else makes 32 by 32
colour: false  # true keeps red, green and blue
threshold: null  # a pixel above this, from 0 to 255, is 1; null keeps the levels, scaled to [0, 1]
test_share: 0.2  # share of the pictures that is held out, unless the folder holds train and test
seed: 0  # chooses the held-out pictures
find_split: true  # false takes the subfolders for the classes, even where they look like the parts of a split
