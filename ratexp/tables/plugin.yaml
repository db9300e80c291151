every_run: [ratexp.tables.results.columns]

components:
  ratexp.data.table.table:
    takes_frames: path
    source: path
    rebuild: ratexp.tables.migrations.rebuilt_table
  ratexp.tables.results.columns:
    conclude: ratexp.tables.results.conclude

text_keys: [data.label]

migrations:
  manifest: ratexp.tables.migrations.manifest
  data: ratexp.tables.migrations.with_table_values
