components:
  ratexp_prototypes.prototypes:
    row_keys:
      prototypes: [layer, state]
