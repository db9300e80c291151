"""Reading the states of any `torch.nn.Module`, for `ratexp.probe` and `ratexp probe`.

`api` is the way in from Python, and `command` from a shell, which names `networks` and input `files`. The
model in `named` leads both to `reading`. That hands the user's rows (`batches`) to the module (`arguments`),
and catches the outputs (`taps`) of some of its layers (`modules`), once a `trial` has shown how to read them.
`positions` pools them without the padding, and only bits are kept, as `states`. `description` reports on
those.
"""
