# Your own table: CSV or TSV (also as .gz, .bz2 or .xz), Parquet, xlsx, .npy or .npz. See docs/tables.md.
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
header: null  # false for a file with no row of names, or the names: [score,home,decision]; true if names look like data
missing: null  # what marks a missing cell, as [NA,-999] or by column {region:[]}; null is ?, NA, N/A, #N/A, NaN and null, among numbers only
codes: null  # numbers that are no amounts, as [-7,-8] or by column {months_since_late:[-7]}
keep: []  # columns to use though they seem to identify people or rows
dates: null  # dmy, mdy or ymd; needed only where 01/02/2024 could be either
