# Your own table: CSV, TSV, Parquet, xlsx, .npy or .npz. See docs/tables.md.
_target_: ratexp.data.table.table
path: null  # the file
label: null  # the column of decisions; null for a table without one
ignore: []  # columns to leave out
categories: []  # columns of numbers that are really codes
thresholds: 15  # most bits for a column of numbers, cut at its quantiles
max_categories: 50  # most bits for a column of text; rarer values get none
test_share: 0.2  # share of the rows that is held out
sheet: null  # the worksheet, where a workbook has several
encoding: utf-8-sig  # of a text file, e.g. cp1252 or utf-16; this one is UTF-8 with or without a byte-order mark
decimal: null  # point or comma; needed only where 1,234 could be either
seed: 0  # chooses the held-out rows
