"""Reading the states of any `torch.nn.Module`, for `ratexp.probe`."""
