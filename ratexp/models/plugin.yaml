# The networks need no declarations. This file marks the folder as a built-in plugin.
