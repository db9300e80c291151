# A pretrained network, which is read and not trained. `ratexp probe` chooses it. See docs/networks.md.
_target_: ratexp.probing.named.NamedNetwork
network: ???  # a name on the Hugging Face Hub, with any @revision; a folder; or a plugin's network
checkpoint: null  # a file of other weights for it
layers: []  # submodules, shallowest first; none for its blocks
pool: mean  # of a layer's positions: mean, first, last or none
components: auto  # auto, a number, or null for each unit's sign
unrelated: null  # another network, for analysis=controls
size: null  # the side of a picture, or the most tokens of a text; null for the network's own
batch_size: 32
