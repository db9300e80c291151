accelerator: cpu
engine: fast  # fast, reference (plain and slow) or batched (the GPU's maths)
threads: null  # null: every core, shared out among a sweep's workers
progress: true
seeds_at_once: 1  # with engine=batched, how many of a sweep's seeds train together
share: true  # a sweep's jobs reuse each other's finished work
