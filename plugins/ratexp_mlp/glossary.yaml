options:
  model=mlp: an ordinary neural network

tables:
  training:
    columns:
      loss: The MLP's mean cross-entropy on the training rows during the epoch, in nats a row.
      test_accuracy: The share of held-out rows whose label the MLP gets right.
      test_reconstruction_error: The mean squared error of a held-out input that the MLP rebuilds.
