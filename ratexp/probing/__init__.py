"""Reading the states of any `torch.nn.Module`, for `ratexp.probe`.

`run` is the way in. It sends the user's rows (`batches`) through the module, catches the named layers'
outputs (`taps`), and keeps only bits of them (`reading`): the signs of the units, or of a wide layer's
principal `components`. `description` reports what was read.
"""
