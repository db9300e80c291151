terms:
  prototype:
    meaning: The mean of the training rows that share a state, which shows what the state stands for.

analyses:
  prototypes:
    heading: What does each common state stand for?
    about: The prototypes of each layer's commonest states.

tables:
  prototypes:
    heading: The commonest states
    columns:
      state: The state's rank, from 0 at the commonest.
      share: The share of the training rows that land on it.
      distinctive_features: The three inputs whose mean in this state differs most from that of all rows.
      labels: The three commonest labels among its rows, with their shares.
