options:
  data.label: with the decisions in "{}"
  data=table: a table

tables:
  columns:
    heading: How the table was read
    columns:
      column: The column's name in your table.
      kind: What it was taken for, or why it was left out.
      bits: The number of yes-or-no questions about it that the model saw.
      notices: Anything doubtful that was noticed while reading it.
