defaults: [cpu]

accelerator: gpu
engine: batched
seeds_at_once: 32
