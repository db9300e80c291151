# The rows that model=probe reads, as they are. `ratexp probe` chooses both. See docs/networks.md.
_target_: ratexp.probing.files.inputs
path: ???  # a folder of pictures, a text file with a row a line, a table with a column of texts, or .npy or .npz
key: null  # the column of texts or the array, where there are several
labels: null  # the column or array of labels, or a .npy file. A folder's subfolders are its labels
max_rows: null  # a random choice of so many rows; null for all
encoding: utf-8  # of a file of texts, e.g. cp1252 or utf-16
