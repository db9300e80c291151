components:
  ratexp.data.table.table:
    takes_frames: path
    source: path
    rebuild: ratexp.tables.migrations.rebuilt_table

text_keys: [data.label]
