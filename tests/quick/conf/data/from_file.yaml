_target_: quick.from_file
path: rows.npy
