_target_: quick.Prefixes
widths: [10, 8, 6]
fail: null
wait_for: null
