components:
  ratexp.data.table.table:
    takes_frames: path

text_keys: [data.label]
