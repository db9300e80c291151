options:
  data=mnist: handwritten digits
  data=fashion_mnist: pictures of clothes
  data=synthetic: invented rows, which are noisy copies of a tree of patterns
  data=gaussian: invented yes-or-no decisions
  data=array: an array
  data=images: a folder of pictures
  data.path: '{file}'
