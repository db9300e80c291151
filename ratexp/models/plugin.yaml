components:
  ratexp.models.dbn.DBN: &network
    compared: [reconstruction_error, pseudo_likelihood]
    plotted: false  # each job's page has the whole curves
    imports: [pytorch_lightning, numba]
    quick_up_to: {widths: 128, epochs: 20}
    stacked: widths
  ratexp.models.dbn.SupervisedDBN: *network
  ratexp.models.dbn.tapered_dbn:
    <<: *network
    quick_up_to: {first_width: 128, epochs: 20}
    stacked: null
